package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A Successor is a new file that takes the place of a user's. Whoever still has the old one open cannot write into it.
type Successor struct {
	*os.File
	// place is "" if the file has its name already.
	place string
}

// NewSuccessor starts one with up to so many bytes of the old file, whose permissions it takes. If there is no old file
// it makes one, and any folders, under the umask.
func NewSuccessor(path string, kept int64, umask fs.FileMode) (*Successor, error) {
	file, err := create(path, umask)
	if !errors.Is(err, fs.ErrExist) {
		return &Successor{File: file}, err
	}
	// This also makes the file that a dangling link leads to.
	old, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666&^umask)
	if err != nil {
		return nil, err
	}
	info, place, err := resolvePlainFile(old)
	if err != nil {
		return nil, errors.Join(err, old.Close())
	}
	draft := filepath.Join(filepath.Dir(place), ".muster-"+rand.Text())
	file, err = os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if errors.Is(err, fs.ErrPermission) {
		// The folder takes no new files, so the old one has to do.
		return &Successor{File: old}, old.Truncate(min(kept, info.Size()))
	}
	defer func() { _ = old.Close() }()
	if err != nil {
		return nil, err
	}
	s := &Successor{File: file, place: place}
	if _, err := io.Copy(file, io.LimitReader(old, kept)); err != nil {
		s.Discard()
		return nil, err
	}
	if err := file.Chmod(info.Mode().Perm()); err != nil {
		s.Discard()
		return nil, err
	}
	return s, nil
}

// resolvePlainFile returns a file's path with all links followed.
func resolvePlainFile(file *os.File) (info fs.FileInfo, path string, err error) {
	info, err = file.Stat()
	if err != nil {
		return nil, "", err
	}
	if !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("%s is not a plain file", file.Name())
	}
	path, err = filepath.EvalSymlinks(file.Name())
	return info, path, err
}

func create(path string, umask fs.FileMode) (*os.File, error) {
	open := func() (*os.File, error) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666&^umask)
	}
	file, err := open()
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777&^umask); err != nil {
		return nil, err
	}
	return open()
}

// Publish gives the file its name. It stays open.
func (s *Successor) Publish() error {
	if s.place == "" {
		return nil
	}
	return os.Rename(s.Name(), s.place)
}

// Discard closes a file that is not to be published, and leaves the old one.
func (s *Successor) Discard() {
	_ = s.Close()
	if s.place != "" {
		_ = os.Remove(s.Name())
	}
}
