package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// Place returns where the draft goes. As with cp, a file that is sent to a folder goes into it, by its own name.
func (d *Draft) Place(target, name string) (string, error) {
	if len(d.folders) == 0 && isFolder(target) {
		target = filepath.Join(target, name)
	}
	return target, checkNoConflict(d.path("."), target)
}

// checkNoConflict finds a file in a folder's way, or a folder in a file's.
func checkNoConflict(draft, target string) error {
	info, err := os.Lstat(draft)
	if err != nil {
		return err
	}
	_, err = os.Lstat(target)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		if info.Mode().IsRegular() && isFolder(target) {
			return fmt.Errorf("the folder %s is in a file's way", target)
		}
		return nil
	}
	if !isFolder(target) {
		return fmt.Errorf("the file %s is in a folder's way", target)
	}
	children, err := os.ReadDir(draft)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := checkNoConflict(filepath.Join(draft, child.Name()), filepath.Join(target, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

// Publish renames the draft to its Place. If that is a folder already, it gets the draft's entries and keeps its
// others.
func (d *Draft) Publish(place string) error {
	if err := d.Move(place); err != nil {
		return err
	}
	return d.Settle(place)
}

// Move is the first step of Publish, after which the files are there.
func (d *Draft) Move(place string) error {
	if err := os.MkdirAll(filepath.Dir(place), 0o777&^d.Umask); err != nil {
		return err
	}
	d.merged = map[string]bool{}
	return d.move(".", place)
}

// move brings over as much as it can, since the draft is removed afterwards. It returns the first error.
func (d *Draft) move(name, target string) error {
	err := os.Rename(d.path(name), target)
	// Trying first, and looking after, suits tasks that bring the same folder at once.
	if err == nil || !isFolder(target) {
		return err
	}
	d.merged[name] = true
	children, firstErr := os.ReadDir(d.path(name))
	for _, child := range children {
		err := d.move(filepath.Join(name, child.Name()), filepath.Join(target, child.Name()))
		if firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}

// Settle is the second step of Publish. It syncs the folders, and gives the new ones their permissions and times.
func (d *Draft) Settle(place string) error {
	for _, folder := range slices.Backward(d.folders) {
		name := string(folder.Path)
		path := filepath.Join(place, name)
		if err := d.syncFolder(path); err != nil {
			return err
		}
		if d.merged[name] {
			continue
		}
		if err := setAttributes(path, folder); err != nil {
			return err
		}
	}
	return d.syncFolder(filepath.Dir(place))
}

func (d *Draft) syncFolder(path string) error {
	if !d.durable {
		return nil
	}
	return disk.Sync(path)
}
