package workspace

import (
	"crypto/rand"
	"errors"
	"io"
	"os"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// The reserve is a file that only takes room. On a full disk the server gives it up, piece by piece, to store a way out.
const reserveBytes, reservePiece = 2 << 20, 128 << 10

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

// WithReserve tries a write, and again with more of the reserve given up for as long as it fails and there is any.
func (d Dir) WithReserve(write func() error) error {
	for {
		err := write()
		if err == nil {
			return nil
		}
		info, errReserve := os.Stat(d.reserve())
		if !disk.IsFull(err) || errReserve != nil || info.Size() == 0 || os.Truncate(d.reserve(), max(0, info.Size()-reservePiece)) != nil {
			return err
		}
	}
}
