package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
)

const (
	segmentSuffix = ".log"
	claimSuffix   = ".claim"
	draftSuffix   = ".draft"
)

func epochPath(dir string, epoch uint64, suffix string) string {
	return filepath.Join(dir, fmt.Sprintf("%06d%s", epoch, suffix))
}

// listEpochs returns, ascending, the epochs that have a file with one of the suffixes.
func listEpochs(dir string, suffixes ...string) ([]uint64, error) {
	entries, err := disk.Retried(disk.Briefly, os.ReadDir, dir)
	var epochs []uint64
	for _, entry := range entries {
		suffix := filepath.Ext(entry.Name())
		epoch, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), suffix), 10, 64)
		if err == nil && slices.Contains(suffixes, suffix) {
			epochs = append(epochs, epoch)
		}
	}
	slices.Sort(epochs)
	return slices.Compact(epochs), err
}

// DamageError is a fault in the journal other than a torn final batch.
type DamageError struct {
	Path   string
	Offset int64
	Cause  string
}

func (e *DamageError) Error() string {
	return e.describe() + ". Nothing was changed; restore the file from a backup, or see what `muster doctor` can save"
}

func (e *DamageError) describe() string {
	return fmt.Sprintf("the journal %s is damaged at byte %d: %s", e.Path, e.Offset, e.Cause)
}

// segmentReader reads the frames of one segment, up to a limit.
type segmentReader struct {
	file  *os.File
	in    *bufio.Reader
	epoch uint64
	// next is the sequence number that the next frame must have.
	next          uint64
	offset, limit int64
	// mayBeTorn is set for the newest segment, whose writer may have died in mid-write.
	mayBeTorn bool
	payload   []byte
}

// wholeFile is the limit of the newest segment, which no later one has accepted a length of.
const wholeFile = -1

func openSegment(dir string, epoch uint64, limit int64) (*segmentReader, error) {
	file, err := disk.Retried(disk.Briefly, os.Open, epochPath(dir, epoch, segmentSuffix))
	if err != nil {
		return nil, fmt.Errorf("a part of the journal cannot be read: %w", err)
	}
	r := &segmentReader{file: file, in: bufio.NewReaderSize(file, 64<<10), epoch: epoch, limit: limit}
	if limit == wholeFile {
		info, err := file.Stat()
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		r.limit = info.Size()
		r.mayBeTorn = true
	}
	return r, nil
}

func (r *segmentReader) close() { _ = r.file.Close() }

func (r *segmentReader) damage(cause string) error {
	return &DamageError{r.file.Name(), r.offset, cause}
}

// read returns the next payload, valid until the next call, or io.EOF.
func (r *segmentReader) read() ([]byte, error) {
	if r.offset == r.limit {
		return nil, io.EOF
	}
	head, intact, err := r.readFrame(r.in, r.limit-r.offset)
	switch {
	case err != nil:
		return nil, err
	case !intact:
		return nil, r.explainBadFrame()
	case head.version > FormatVersion:
		return nil, fmt.Errorf("the journal %s has format %d, and this muster reads up to %d: upgrade muster",
			r.file.Name(), head.version, FormatVersion)
	case head.epoch != r.epoch || head.sequence != r.next:
		return nil, r.damage(fmt.Sprintf("expected batch %d.%d, found %d.%d", r.epoch, r.next, head.epoch, head.sequence))
	}
	r.next++
	r.offset += headerSize + int64(head.length)
	return r.payload, nil
}

// readFrame puts the payload in r.payload. A frame that is cut short or longer than room is not intact, and no error.
func (r *segmentReader) readFrame(in io.Reader, room int64) (_ header, intact bool, _ error) {
	var raw [headerSize]byte
	if _, err := io.ReadFull(in, raw[:]); err != nil {
		return header{}, false, ignoreEOF(err)
	}
	head, hasMagic := parseHeader(raw[:])
	if !hasMagic || headerSize+int64(head.length) > room {
		return head, false, nil
	}
	r.payload = slices.Grow(r.payload[:0], int(head.length))[:head.length]
	if _, err := io.ReadFull(in, r.payload); err != nil {
		return head, false, ignoreEOF(err)
	}
	return head, checksum(raw[:], r.payload) == head.checksum, nil
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

// explainBadFrame tells a torn tail, which is io.EOF, from damage: only damage has good frames after it.
func (r *segmentReader) explainBadFrame() error {
	if !r.mayBeTorn {
		return r.damage("a batch that a later server had accepted is missing or fails its checksum")
	}
	window := make([]byte, 1<<20)
	for at := r.offset + 1; at+headerSize <= r.limit; {
		n, err := r.file.ReadAt(window[:min(int64(len(window)), r.limit-at)], at)
		if err != nil {
			return err
		}
		found := bytes.Index(window[:n], []byte(magic))
		if found < 0 {
			at += int64(n - len(magic))
			continue
		}
		at += int64(found)
		head, intact, err := r.readFrame(io.NewSectionReader(r.file, at, r.limit-at), r.limit-at)
		if err != nil {
			return err
		}
		isLater := head.epoch == r.epoch && head.sequence > r.next
		if intact && isLater {
			return r.damage(fmt.Sprintf("batches %d to %d cannot be read, and later ones can", r.next, head.sequence-1))
		}
		at++
	}
	return io.EOF
}
