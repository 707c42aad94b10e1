package output

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// pageBytes is about how much one call returns, and scanBytes how far it looks for it.
	pageBytes = 2 << 20
	scanBytes = 256 << 20
	// A read fetches the aligned window around it, as the next block, before or after, is often near.
	windowBytes = 16 << 10
)

// Reader reads the log up to a committed length. It serves one request.
type Reader struct {
	// Gaps are passed over by Scan.
	Gaps Gaps

	dir    string
	end    int64
	files  []logFile
	window []byte
	// windowAt is the position of the window's first byte.
	windowAt int64
}

type logFile struct {
	name  string
	start int64
	open  *os.File
}

// NewReader reads the log in dir, which is committed up to end.
func NewReader(dir string, end int64) *Reader { return &Reader{dir: dir, end: end} }

// Close closes the files that were read.
func (r *Reader) Close() {
	for _, file := range r.files {
		if file.open != nil {
			_ = file.open.Close()
		}
	}
}

// Scan returns a page of the wanted blocks from a position on, in the order of their arrival, and where to go on.
func (r *Reader) Scan(from int64, wanted func(Block) bool) (blocks []Block, next int64, err error) {
	size := int64(0)
	for next = r.Gaps.Skip(from); next < r.end && size < pageBytes && next-from < scanBytes; {
		block, length, err := r.header(next)
		if err == nil && wanted(block) {
			block.Data, err = r.data(next, length)
			blocks, size = append(blocks, block), size+headerSize+length
		}
		if err != nil {
			return nil, next, err
		}
		next = r.Gaps.Skip(next + headerSize + length)
	}
	return blocks, next, nil
}

// Read returns a page of the spans' blocks in order, and the spans that are left.
func (r *Reader) Read(spans []*pb.OutputSpan) (blocks []Block, rest []*pb.OutputSpan, err error) {
	for size := 0; len(spans) > 0 && size < pageBytes; spans = spans[1:] {
		first, later, err := r.firstPage(spans[0])
		if err != nil {
			return nil, nil, err
		}
		for _, position := range first {
			block, length, err := r.header(position)
			if err == nil {
				block.Data, err = r.data(position, length)
			}
			if err != nil {
				return nil, nil, err
			}
			blocks, size = append(blocks, block), size+headerSize+len(block.Data)
		}
		if len(later) > 0 {
			return blocks, append(later, spans[1:]...), nil
		}
	}
	return blocks, spans, nil
}

// firstPage walks a span backwards once and cuts it into pages, so that reading all of it costs two walks.
func (r *Reader) firstPage(span *pb.OutputSpan) (first []int64, later []*pb.OutputSpan, err error) {
	size := int64(0)
	for position := span.Through; position > max(span.After, 0); {
		block, length, err := r.header(position)
		if err != nil {
			return nil, nil, err
		}
		if size >= pageBytes {
			later = append(later, &pb.OutputSpan{After: position, Through: first[0]})
			first, size = first[:0], 0
		}
		first, size = append(first, position), size+headerSize+length
		position = block.Previous
	}
	slices.Reverse(first)
	slices.Reverse(later)
	return first, later, nil
}

// ErrorTail returns the last limit bytes of the standard error of the attempt whose last block is given: that of
// one member, or all of it if member is 0.
func (r *Reader) ErrorTail(last int64, member uint32, limit int) ([]byte, error) {
	const mostBlocks = 100_000
	var tail []byte
	for position, steps := last, 0; position > 0 && len(tail) < limit && steps < mostBlocks; steps++ {
		block, length, err := r.header(position)
		isError := slices.Contains([]pb.Stream{pb.Stream_STREAM_STDERR, pb.Stream_STREAM_STDERR_EXCERPT, pb.Stream_STREAM_STDERR_FILE}, block.Stream)
		if err == nil && isError && (member == 0 || block.Member == member) {
			block.Data, err = r.data(position, length)
			tail = append(block.Data, tail...)
		}
		if err != nil {
			return nil, err
		}
		position = block.Previous
	}
	return tail[max(0, len(tail)-limit):], nil
}

func (r *Reader) header(position int64) (Block, int64, error) {
	var raw [headerSize]byte
	if err := r.readAt(raw[:], position); err != nil {
		return Block{}, 0, err
	}
	block, length := parseHeader(raw[:])
	block.Position = position
	if block.Job == 0 || block.Previous >= position || position+headerSize+length > r.end {
		return block, 0, r.damage(position)
	}
	return block, length, nil
}

func (r *Reader) data(position, length int64) ([]byte, error) {
	raw := make([]byte, headerSize+length)
	if err := r.readAt(raw, position); err != nil {
		return nil, err
	}
	if !intact(raw) {
		return nil, r.damage(position)
	}
	return raw[headerSize:], nil
}

func (r *Reader) damage(position int64) error {
	return fmt.Errorf("the task output in %s is damaged or missing at position %d", r.dir, position)
}

func (r *Reader) readAt(into []byte, position int64) error {
	offset := position - r.windowAt
	if offset >= 0 && offset+int64(len(into)) <= int64(len(r.window)) {
		copy(into, r.window[offset:])
		return nil
	}
	file, err := r.fileAt(position)
	if err != nil {
		return err
	}
	before := (position - file.start) % windowBytes
	if before+int64(len(into)) <= windowBytes {
		r.window, r.windowAt = slices.Grow(r.window[:0], windowBytes)[:windowBytes], position-before
		n, _ := file.open.ReadAt(r.window, r.windowAt-file.start)
		// Past the next file's start lie blocks that were never committed.
		if r.window = r.window[:min(int64(n), r.limitOf(file)-r.windowAt)]; before+int64(len(into)) <= int64(len(r.window)) {
			copy(into, r.window[before:])
			return nil
		}
	}
	if _, err = file.open.ReadAt(into, position-file.start); errors.Is(err, io.EOF) {
		return r.damage(position)
	}
	return err
}

func listFiles(dir string) (files []logFile, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		var start, epoch int64
		if _, err := fmt.Sscanf(entry.Name(), "%x-%d.out", &start, &epoch); err == nil {
			files = append(files, logFile{name: entry.Name(), start: start})
		}
	}
	return files, err
}

func (r *Reader) fileAt(position int64) (_ *logFile, err error) {
	if r.files == nil {
		if r.files, err = listFiles(r.dir); err != nil {
			return nil, err
		}
	}
	i := r.firstFileAbove(position) - 1
	if i < 0 || position >= r.end {
		return nil, r.damage(position)
	}
	file := &r.files[i]
	if file.open == nil {
		file.open, err = os.Open(filepath.Join(r.dir, file.name))
	}
	return file, err
}

func (r *Reader) firstFileAbove(position int64) int {
	return sort.Search(len(r.files), func(i int) bool { return r.files[i].start > position })
}

func (r *Reader) limitOf(file *logFile) int64 {
	if next := r.firstFileAbove(file.start); next < len(r.files) {
		return r.files[next].start
	}
	return r.end
}
