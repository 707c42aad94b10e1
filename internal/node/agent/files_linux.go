package agent

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

// stat waits out a file server's absence, in which a file would seem to be missing.
func stat(path string) (os.FileInfo, error) { return disk.Retried(disk.Patiently, os.Stat, path) }

func isFile(path string) bool {
	info, err := stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isFolder(path string) bool {
	info, err := stat(path)
	return err == nil && info.IsDir()
}

func checkExecute(path string) error {
	return disk.Retry(disk.Patiently, func() error { return unix.Access(path, unix.X_OK) })
}

func checkFolder(dir string) error {
	if err := checkExecute(dir + "/."); err != nil {
		return fmt.Errorf("the folder %s cannot be entered on the node: %w", dir, err)
	}
	return nil
}

// under returns where a path leads from dir. An empty one is dir itself.
func under(dir, path string) string {
	if path == "" {
		return dir
	}
	return stage.Under(dir, path)
}

// readStart returns up to so many bytes of a file, or what it could read of them.
func readStart(path string, limit int64) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(start)
}

// anonymousFile returns a file in the temporary folder that has no name.
func anonymousFile() (*os.File, error) {
	file, err := os.CreateTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// memoryFile is an anonymousFile that needs no temporary folder, on all but the oldest kernels.
func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("muster", unix.MFD_CLOEXEC)
	if err != nil {
		return anonymousFile()
	}
	return os.NewFile(uintptr(fd), "memory"), nil
}

// fileOf returns a memoryFile that is ready to be read.
func fileOf(content string) (*os.File, error) {
	file, err := memoryFile()
	if err != nil {
		return nil, err
	}
	if _, err := file.WriteAt([]byte(content), 0); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
