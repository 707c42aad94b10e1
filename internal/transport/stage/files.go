package stage

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// File is one file of a draft, and where it will go.
type File struct{ draft, Target string }

// Files lists all but the folders of a draft that goes to a place.
func (d *Draft) Files(place string) (files []File) {
	for _, name := range d.files {
		files = append(files, File{d.path(name), filepath.Join(place, name)})
	}
	return files
}

// TargetChanged says when the file that this would replace was last written or renamed.
func (f File) TargetChanged() (_ time.Time, exists bool) {
	info, err := os.Lstat(f.Target)
	if err != nil {
		return time.Time{}, false
	}
	_, changed := identity(info)
	return time.Unix(0, changed), true
}

// SameAsTarget reports whether replacing that file would lose nothing.
func (f File) SameAsTarget() bool {
	own := digest(f.draft)
	return own != nil && bytes.Equal(own, digest(f.Target))
}

// MoveTargetTo sets aside the file that this would replace. It adds a number to a name that is taken.
func (f File) MoveTargetTo(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	free := path
	for number := 2; ; number++ {
		if _, err := os.Lstat(free); err != nil {
			return os.Rename(f.Target, free)
		}
		free = fmt.Sprint(path, ".", number)
	}
}

// digest returns a link's target or a file's checksum, or nil if it cannot be read.
func digest(path string) []byte {
	if link, err := os.Readlink(path); err == nil {
		return []byte(link)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return nil
	}
	return sum.Sum(nil)
}
