package output

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/muster-hpc/muster/internal/base/disk"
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
	end := min(r.end, from+scanBytes)
	next = r.Gaps.Skip(from)
	for next < end && size < pageBytes {
		block, length, err := r.header(next)
		if err != nil {
			return nil, next, err
		}
		if wanted(block) {
			block.Data, err = r.data(next, length)
			if err != nil {
				return nil, next, err
			}
			blocks = append(blocks, block)
			size += headerSize + length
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
			block, err := r.block(position)
			if err != nil {
				return nil, nil, err
			}
			blocks = append(blocks, block)
			size += headerSize + len(block.Data)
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
			first = first[:0]
			size = 0
		}
		first = append(first, position)
		size += headerSize + length
		position = block.Previous
	}
	slices.Reverse(first)
	slices.Reverse(later)
	return first, later, nil
}

func (r *Reader) block(position int64) (Block, error) {
	block, length, err := r.header(position)
	if err != nil {
		return block, err
	}
	block.Data, err = r.data(position, length)
	return block, err
}

// header returns a block without its data, and the data's length. The checksum covers both, so only data checks it.
func (r *Reader) header(position int64) (Block, int64, error) {
	var raw [headerSize]byte
	if err := r.readAt(raw[:], position); err != nil {
		return Block{}, 0, err
	}
	block, length := parseHeader(raw[:])
	block.Position = position
	isPlausible := block.Job != 0 && block.Previous < position && position+headerSize+length <= r.end
	if !isPlausible {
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

// errBeyondFile may only mean that this host has a stale size or listing of what another has written.
var errBeyondFile = errors.New("no file reaches that far")

func (r *Reader) readAt(into []byte, position int64) error {
	if position >= r.end {
		return r.damage(position)
	}
	read := func() error {
		err := r.readFromFile(into, position)
		if err != nil {
			r.Close()
			r.files = nil
		}
		return err
	}
	err := disk.Retry(disk.Briefly, read)
	if errors.Is(err, errBeyondFile) {
		r.refresh(position)
		err = disk.Retry(disk.Briefly, read)
	}
	if errors.Is(err, errBeyondFile) {
		return r.damage(position)
	}
	return err
}

// refresh makes this host drop what it has cached of the log around a position, if it may write there.
func (r *Reader) refresh(position int64) {
	_ = disk.Touch(r.dir)
	r.files, _ = listFiles(r.dir)
	if i := r.firstFileAbove(position) - 1; i >= 0 {
		_ = disk.Touch(filepath.Join(r.dir, r.files[i].name))
	}
}

func (r *Reader) readFromFile(into []byte, position int64) error {
	if r.copyFromWindow(into, position) {
		return nil
	}
	file, err := r.fileAt(position)
	if err != nil {
		return err
	}
	offsetInWindow := (position - file.start) % windowBytes
	if offsetInWindow+int64(len(into)) <= windowBytes {
		r.fillWindow(file, position-offsetInWindow)
		if r.copyFromWindow(into, position) {
			return nil
		}
	}
	_, err = file.open.ReadAt(into, position-file.start)
	if errors.Is(err, io.EOF) {
		return errBeyondFile
	}
	return err
}

// copyFromWindow reports whether the window had all that was asked for.
func (r *Reader) copyFromWindow(into []byte, position int64) bool {
	offset := position - r.windowAt
	if offset < 0 || offset+int64(len(into)) > int64(len(r.window)) {
		return false
	}
	copy(into, r.window[offset:])
	return true
}

func (r *Reader) fillWindow(file *logFile, position int64) {
	window := slices.Grow(r.window[:0], windowBytes)[:windowBytes]
	n, _ := file.open.ReadAt(window, position-file.start)
	// Past the next file's start lie blocks that were never committed.
	r.window = window[:min(int64(n), r.limitOf(file)-position)]
	r.windowAt = position
}

func (r *Reader) fileAt(position int64) (_ *logFile, err error) {
	if r.files == nil {
		if r.files, err = listFiles(r.dir); err != nil {
			return nil, err
		}
	}
	i := r.firstFileAbove(position) - 1
	if i < 0 {
		return nil, errBeyondFile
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
