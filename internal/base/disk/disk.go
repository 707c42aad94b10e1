// Package disk writes private files so that a crash leaves them whole or absent. It takes no locks, because
// shared file systems often have none.
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Create makes the file, or fails with fs.ErrExist. Of several callers on any hosts, one succeeds.
func Create(path string, content io.Reader) error {
	draft, err := writeDraft(path, content, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft) }()
	return Link(draft, path)
}

// Link gives a file a second name, unless that is taken.
func Link(draft, path string) error {
	// NFS may repeat a link whose answer was lost, and report that our own file is in the way.
	if err := os.Link(draft, path); err != nil && !SameFile(draft, path) {
		return err
	}
	return nil
}

// Replace puts a new file in the old one's place.
func Replace(path string, content io.Reader, mode os.FileMode) error {
	draft, err := writeDraft(path, content, mode)
	if err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		_ = os.Remove(draft)
		return err
	}
	return nil
}

// writeDraft makes a durable file with a hidden name beside path, and returns that name.
func writeDraft(path string, content io.Reader, mode os.FileMode) (string, error) {
	file, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return "", err
	}
	err = fill(file, content, mode)
	if err := errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}

func fill(file *os.File, content io.Reader, mode os.FileMode) error {
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	return file.Sync()
}

// SameFile reports whether two paths lead to one file or folder.
func SameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// Sync makes a file's contents, or a folder's entries, durable.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// WriteSynced writes data at an offset and syncs it. After a failure it is safe to call again with the same
// arguments: writing again marks the pages dirty again, which a second sync alone would not.
func WriteSynced(file *os.File, data []byte, offset int64) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return file.Sync()
}

// Tail returns at most the last limit bytes of a regular file, and nothing of any other kind.
func Tail(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, max(0, size-limit), limit))
}

// IsFull reports whether an error is for want of room or of quota.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
