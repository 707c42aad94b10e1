package stage

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Remove removes a tree, even if its folders forbid writing.
func Remove(path string) {
	if err := os.RemoveAll(path); err == nil {
		return
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}

// Under puts a relative path below a folder. It does not clean the result: ".." after a symbolic link must mean what
// it means to the kernel.
func Under(folder, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return folder + "/" + path
}
