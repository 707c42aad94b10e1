package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// A commit of uncachedBytes or more is not kept in the page cache, which others share. Writing into the pages thus
// freed is also faster.
const uncachedBytes = 1 << 20

// Writer appends to one epoch's file, which it creates when the first output arrives.
type Writer struct {
	dir    string
	epoch  uint64
	file   *os.File
	start  int64
	stored Volume
}

// NewWriter returns the writer for an epoch.
func NewWriter(dir string, epoch uint64) *Writer { return &Writer{dir: dir, epoch: epoch} }

// Store makes the buffer durable. After a failure it may be called again with the same buffer.
func (w *Writer) Store(buffer Buffer) error {
	if len(buffer.Data) == 0 {
		return nil
	}
	if w.file == nil {
		if err := w.create(buffer.Position); err != nil {
			return err
		}
	}
	offset := buffer.Position - w.start
	if err := disk.WriteSynced(w.file, buffer.Data, offset); err != nil {
		return err
	}
	if len(buffer.Data) >= uncachedBytes {
		uncache(w.file, offset, int64(len(buffer.Data)))
	}
	w.stored.ForPrinting += buffer.volume.ForPrinting
	w.stored.ForFiles += buffer.volume.ForFiles
	return nil
}

// Stored counts what Store has taken. What had to be stored twice counts twice.
func (w *Writer) Stored() Volume { return w.stored }

func (w *Writer) create(start int64) error {
	path := filepath.Join(w.dir, fmt.Sprintf(fileName, start, w.epoch))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := disk.Sync(w.dir); err != nil {
		_ = file.Close()
		return err
	}
	w.file = file
	w.start = start
	return nil
}

// Reopen replaces a handle that the file system may no longer know.
func (w *Writer) Reopen() error {
	if w.file == nil {
		return nil
	}
	return disk.Reopen(&w.file, w.file.Name())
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
	err := w.Store(Buffer{Position: end, Data: trial})
	return errors.Join(err, w.CutAt(end))
}

// Close closes the file.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}
