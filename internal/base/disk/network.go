package disk

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

// How long Retry goes on: for a user who waits for an answer, and for work that should outlast a file server's restart.
const (
	Briefly   = 3 * time.Second
	Patiently = 3 * time.Minute
)

// IsPassing reports whether an error is one that a network file system gives while its server is away, or for a handle
// from before that. The same call may succeed later, on a file that is opened anew.
func IsPassing(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	passing := []syscall.Errno{
		syscall.ESTALE, syscall.ENOTCONN, syscall.ETIMEDOUT, syscall.ESHUTDOWN, syscall.EHOSTDOWN, syscall.ECONNABORTED,
	}
	return slices.Contains(passing, errno) || errno == lostHandle
}

// Retry calls try until it gives no passing error, or has given only such for a time.
func Retry(patience time.Duration, try func() error) error {
	err := try()
	if !IsPassing(err) {
		return err
	}
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; IsPassing(err) && time.Now().Before(deadline); pause = min(2*pause, time.Second) {
		time.Sleep(pause)
		err = try()
	}
	return err
}

// Retried is Retry for a call on a path, such as os.Stat.
func Retried[T any](patience time.Duration, call func(string) (T, error), path string) (result T, err error) {
	err = Retry(patience, func() error {
		result, err = call(path)
		return err
	})
	return result, err
}

// Reopen replaces a file that is open for writing, if it can.
func Reopen(file **os.File, path string) error {
	fresh, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_ = (*file).Close()
	*file = fresh
	return nil
}

// Touch sets a file's times to now. That is the one call which no cache of a network file system answers. So it fails
// if another host has removed the file, and afterwards this host sees the file's true size.
func Touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}

// Chmod sets permissions, and keeps a setgid bit. A folder has that from its parent, so that what is made in it belongs
// to a project's group, and counts against that group's quota.
func Chmod(path string, permissions fs.FileMode) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chmod(path, permissions|info.Mode()&fs.ModeSetgid)
}
