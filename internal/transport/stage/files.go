package stage

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// File is one file of a draft, and where it will go.
type File struct{ draft, Target string }

// Files lists all but the folders of a draft that goes to a place.
func (d *Draft) Files(place string) (files []File) {
	for _, name := range d.files {
		files = append(files, File{filepath.Join(d.holder, treeName, name), filepath.Join(place, name)})
	}
	return files
}

// TargetChanged says when the file that this would replace was last written or renamed.
func (f File) TargetChanged() (_ time.Time, exists bool) {
	info, err := os.Lstat(f.Target)
	if err != nil {
		return time.Time{}, false
	}
	return time.Unix(0, identity(info)[1]), true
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

// Inventory is what a sandbox holds, by relative path.
type Inventory map[string]stamp

type stamp struct {
	folder         bool
	size, modified int64
}

// TakeInventory passes over Python's caches, and over sockets and pipes, which hold no data.
func TakeInventory(sandbox string) (Inventory, error) {
	inventory := Inventory{}
	return inventory, fs.WalkDir(os.DirFS(sandbox), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && entry.Name() == "__pycache__":
			return fs.SkipDir
		case entry.IsDir():
			inventory[name] = stamp{folder: true}
		case entry.Type().IsRegular() || entry.Type() == fs.ModeSymlink:
			info, err := entry.Info()
			if err != nil {
				return err
			}
			inventory[name] = stamp{size: info.Size(), modified: info.ModTime().UnixNano()}
		}
		return nil
	})
}

// Since returns what is new, where a new folder stands for all that is in it, and the files that have been changed.
func (now Inventory) Since(before Inventory) (made, changed []string) {
	for _, name := range slices.Sorted(maps.Keys(now)) {
		earlier, existed := before[name]
		_, inOldFolder := before[filepath.Dir(name)]
		switch {
		case existed && earlier != now[name]:
			changed = append(changed, name)
		case !existed && (inOldFolder || filepath.Dir(name) == "."):
			made = append(made, name)
		}
	}
	return made, changed
}
