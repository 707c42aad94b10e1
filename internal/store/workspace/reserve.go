package workspace

import (
	"crypto/rand"
	"errors"
	"io"
	"os"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// The reserve is a file that only takes room. On a full disk the server gives it up, piece by piece, to store the
// requests that lead out of that.
const (
	reserveBytes = 2 << 20
	reservePiece = 128 << 10
)

func (d Dir) reserve() string { return d.join("reserve") }

// FillReserve makes the reserve whole, or as large as there is room for.
func (d Dir) FillReserve() error {
	file, err := os.OpenFile(d.reserve(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil && size < reserveBytes {
		// Zeros take no room where the file system compresses.
		_, err = io.CopyN(file, rand.Reader, reserveBytes-size)
	}
	return errors.Join(err, file.Close())
}

// WithReserve tries a write. For as long as the disk is full, it gives up a piece of the reserve and tries again.
func (d Dir) WithReserve(write func() error) error {
	for {
		err := write()
		if !disk.IsFull(err) || !d.shrinkReserve() {
			return err
		}
	}
}

// shrinkReserve reports whether it has freed any room.
func (d Dir) shrinkReserve() bool {
	info, err := os.Stat(d.reserve())
	if err != nil || info.Size() == 0 {
		return false
	}
	return os.Truncate(d.reserve(), max(0, info.Size()-reservePiece)) == nil
}
