package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// A file's name is its first position and its epoch, so that names sort in the order in which files take over.
const fileName = "%016x-%06d.out"

// A commit of flood bytes is not kept in the page cache, which others share. Writing into the pages thus freed is also faster.
const flood = 1 << 20

// Writer appends to one epoch's file, which it creates when the first output arrives.
type Writer struct {
	dir   string
	epoch uint64
	file  *os.File
	start int64
}

// NewWriter returns the writer for an epoch.
func NewWriter(dir string, epoch uint64) *Writer { return &Writer{dir: dir, epoch: epoch} }

// Store makes the buffer durable. After a failure it may be called again with the same buffer.
func (w *Writer) Store(buffer Buffer) error {
	if len(buffer.Data) == 0 {
		return nil
	}
	if w.file == nil {
		path := filepath.Join(w.dir, fmt.Sprintf(fileName, buffer.Position, w.epoch))
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if err := disk.Sync(w.dir); err != nil {
			_ = file.Close()
			return err
		}
		w.file, w.start = file, buffer.Position
	}
	offset := buffer.Position - w.start
	err := disk.WriteSynced(w.file, buffer.Data, offset)
	if err == nil && len(buffer.Data) >= flood {
		uncache(w.file, offset, int64(len(buffer.Data)))
	}
	return err
}

// CutAt gives back the room of what has been written from a position on, and will not be committed.
func (w *Writer) CutAt(position int64) error {
	if w.file == nil {
		return nil
	}
	return w.file.Truncate(position - w.start)
}

// Try finds out whether so many bytes could be stored at the log's end.
func (w *Writer) Try(end int64, size int) error {
	trial := make([]byte, size)
	// Zeros take no room where the file system compresses.
	_, _ = rand.Read(trial)
	return errors.Join(w.Store(Buffer{Position: end, Data: trial}), w.CutAt(end))
}

// Close closes the file.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}
