package agent

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// localBinary returns the program that the agent is to run as. A page fault on a mount that hangs would stop all its
// threads, so one on a shared file system is copied to a new folder, if there is a local one that allows programs.
func localBinary() (binary, folder string, _ error) {
	binary, err := os.Executable()
	if err != nil || !disk.IsShared(filepath.Dir(binary)) {
		return binary, "", err
	}
	for _, parent := range []string{os.TempDir(), "/tmp", "/dev/shm"} {
		if disk.IsShared(parent) {
			continue
		}
		folder, err := os.MkdirTemp(parent, "muster-agent-")
		if err != nil {
			continue
		}
		copied := filepath.Join(folder, "muster")
		if copyOwnProgram(copied) == nil && unix.Access(copied, unix.X_OK) == nil {
			return copied, folder, nil
		}
		_ = os.RemoveAll(folder)
	}
	return binary, "", nil
}

func copyOwnProgram(path string) error {
	running, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer func() { _ = running.Close() }()
	return disk.Replace(path, running, 0o700)
}

// removeCopy is called by both the guardian and the agent, as either may outlive the other.
func (c *Config) removeCopy() { _ = os.RemoveAll(c.CopyFolder) }
