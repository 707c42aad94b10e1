package stage

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Inventory is what a sandbox holds, by relative path.
type Inventory map[string]stamp

type stamp struct {
	folder         bool
	size, modified int64
}

// TakeInventory passes over Python's caches, and over sockets and pipes, which hold no data.
func TakeInventory(sandbox string) (Inventory, error) {
	inventory := Inventory{}
	err := fs.WalkDir(os.DirFS(sandbox), ".", func(name string, entry fs.DirEntry, err error) error {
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
	return inventory, err
}

// Since returns what is new, where a new folder stands for all that is in it, and the files that have been changed.
func (now Inventory) Since(before Inventory) (made, changed []string) {
	for _, name := range slices.Sorted(maps.Keys(now)) {
		earlier, existed := before[name]
		parent := filepath.Dir(name)
		_, parentExisted := before[parent]
		isInOldFolder := parentExisted || parent == "."
		switch {
		case existed && earlier != now[name]:
			changed = append(changed, name)
		case !existed && isInOldFolder:
			made = append(made, name)
		}
	}
	return made, changed
}
