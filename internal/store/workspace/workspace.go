// Package workspace knows where things lie in a workspace, and which workspace a command means.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// Dir is a workspace's absolute path.
type Dir string

func (d Dir) join(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}

// Journal is the folder of the journal.
func (d Dir) Journal() string { return d.join("journal") }

// Output is the folder of task output.
func (d Dir) Output() string { return d.join("output") }

// Pilots is the folder of pilots' tickets and logs, and of the binaries that they start from.
func (d Dir) Pilots() string { return d.join("pilots") }

// MonitorToken holds the secret of a monitor.
func (d Dir) MonitorToken(readOnly bool) string {
	if readOnly {
		return d.join("monitor-read-only.token")
	}
	return d.join("monitor.token")
}

// MonitorCertificate holds what a monitor shows under a host's name: with its key, and without.
func (d Dir) MonitorCertificate(host string) (keyFile, publicFile string) {
	return d.join("monitor-" + host + ".pem"), d.join("monitor-" + host + ".crt")
}

// PilotLog is where a pilot's own messages go.
func (d Dir) PilotLog(pilot uint32) string { return d.join("pilots", fmt.Sprintf("%d.log", pilot)) }

// Ticket is what a pilot's agents join with.
func (d Dir) Ticket(pilot uint32) string { return d.join("pilots", fmt.Sprintf("%d.ticket", pilot)) }

// ClusterFiles is the folder of what a cluster's clients need.
func (d Dir) ClusterFiles(job uint32) string { return d.join("clusters", fmt.Sprint(job)) }

// Blobs is the folder of one Python script's large values.
func (d Dir) Blobs(script string) string { return d.join("blobs-" + script) }

// Key is the owner's certificate and private key.
func (d Dir) Key() string { return d.join("owner.pem") }

// ServerLog is where a detached server's messages go.
func (d Dir) ServerLog() string { return d.join("server.log") }

// Exists reports whether the folder has been made a workspace.
func (d Dir) Exists() bool {
	_, err := os.Stat(d.Journal())
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// Is reports whether a path leads to this workspace.
func (d Dir) Is(path string) bool { return disk.SameFile(string(d), path) }

// mayWrite is access(2)'s W_OK.
const mayWrite = 2

// Create makes the folder a workspace, unless it is one.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return cannotMake(err)
	}
	if !d.Exists() {
		if err := d.adoptFolder(); err != nil {
			return err
		}
	}
	if err := d.checkPrivate(); err != nil {
		return err
	}
	for _, folder := range []string{d.Journal(), d.Output(), d.Pilots()} {
		if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return cannotMake(err)
		}
	}
	// It may have been made before its file system became read-only.
	if err := syscall.Access(d.Journal(), mayWrite); errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission) {
		return cannotMake(&fs.PathError{Op: "write in", Path: string(d), Err: err})
	}
	return disk.Sync(string(d))
}

func cannotMake(cause error) error {
	return fmt.Errorf("cannot make the workspace: %w; name a folder that you can write in with --workspace or $%s",
		cause, Variable)
}

// adoptFolder leaves alone a folder that the user keeps other things in.
func (d Dir) adoptFolder() error {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return cannotMake(err)
	}
	if len(entries) == 0 {
		return disk.Chmod(string(d), 0o700)
	}
	ours := []string{d.Output(), d.Pilots(), d.Key(), d.ServerLog(), d.serverFile(), d.reserve()}
	for _, entry := range entries {
		// Another process may have made it a workspace meanwhile.
		if slices.Contains(ours, d.join(entry.Name())) && !d.Exists() {
			return fmt.Errorf("%s is not a workspace, and its %q is in the way of one: name a new folder", d, entry.Name())
		}
	}
	return nil
}

// checkPrivate refuses a folder in which someone else could replace the key.
func (d Dir) checkPrivate() error {
	info, err := os.Stat(string(d))
	if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && int(owner.Uid) != os.Geteuid() {
		return fmt.Errorf("the workspace %s belongs to another user: name a folder of your own", d)
	}
	if info.Mode()&0o022 != 0 {
		return fmt.Errorf("other users can write in the workspace %s: run `chmod go-w` on it, or name a new folder", d)
	}
	return nil
}
