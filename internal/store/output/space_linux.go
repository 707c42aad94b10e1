package output

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// punch makes a hole in a file, which keeps its size.
func punch(path string, offset, length int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
	return errors.Join(err, file.Close())
}

// uncache gives back the memory that holds a synced part of the file.
func uncache(file *os.File, offset, length int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, length, unix.FADV_DONTNEED)
}
