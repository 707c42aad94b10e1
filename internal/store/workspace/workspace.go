// Package workspace knows where things lie in a workspace, and which workspace a command means.
package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
)

// Variable names the workspace when no flag does.
const Variable = "MUSTER_WORKSPACE"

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
func (d Dir) Is(path string) bool {
	own, err := os.Stat(string(d))
	other, errOther := os.Stat(path)
	return err == nil && errOther == nil && os.SameFile(own, other)
}

// Create makes the folder a workspace, unless it is one.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("cannot make the workspace: %w", err)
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
			return fmt.Errorf("cannot make the workspace: %w", err)
		}
	}
	return disk.Sync(string(d))
}

// adoptFolder leaves alone a folder that the user keeps other things in.
func (d Dir) adoptFolder() error {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return fmt.Errorf("cannot make the workspace: %w", err)
	}
	if len(entries) == 0 {
		return os.Chmod(string(d), 0o700)
	}
	ours := []string{d.Output(), d.Pilots(), d.Key(), d.ServerLog(), d.serverFile(), d.reserve()}
	for _, entry := range entries {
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

// Choose returns the workspace at path, else the one in the variable, else the default one.
func Choose(path string) (dir Dir, named bool, err error) {
	if path == "" {
		path = os.Getenv(Variable)
	}
	if named = path != ""; !named {
		if path, err = UnderHome("default"); err != nil {
			return "", false, err
		}
	}
	path, err = filepath.Abs(path)
	return Dir(path), named, err
}

// Command writes a muster command for a hint, with the flag that it needs to reach this workspace.
func (d Dir) Command(words string) string {
	if chosen, _, _ := Choose(""); chosen != d {
		words += " --workspace " + text.ShellJoin(string(d))
	}
	return "`muster " + words + "`"
}

// Newer reports whether a server has started or ended here since one last did in the other workspace.
func (d Dir) Newer(other Dir) bool {
	own, err := os.Stat(d.Journal())
	others, errOther := os.Stat(other.Journal())
	return err == nil && errOther == nil && own.ModTime().After(others.ModTime())
}

// UnderHome returns a path in the folder that muster keeps in the user's home.
func UnderHome(name string) (string, error) {
	home, err := os.UserHomeDir()
	// HTCondor's jobs have no HOME.
	if err != nil {
		if account, errAccount := user.LookupId(strconv.Itoa(os.Getuid())); errAccount == nil && account.HomeDir != "" {
			home, err = account.HomeDir, nil
		}
	}
	if err != nil {
		return "", fmt.Errorf("%w: name a workspace with --workspace", err)
	}
	return filepath.Join(home, ".muster", name), nil
}

// NewRun returns an unused workspace for a run that named none.
func NewRun() (Dir, error) {
	runs, err := UnderHome("runs")
	return NewIn(runs), err
}

// NewIn returns an unused workspace in a folder. Names sort by age.
func NewIn(folder string) Dir {
	return Dir(filepath.Join(folder, time.Now().UTC().Format("20060102-150405.000-")+strings.ToLower(rand.Text()[:4])))
}

// NewestRun returns the latest workspace made by NewRun, if there is one.
func NewestRun() (Dir, bool) {
	runs, err := UnderHome("runs")
	if err != nil {
		return "", false
	}
	entries, _ := os.ReadDir(runs)
	for _, entry := range slices.Backward(entries) {
		if dir := Dir(filepath.Join(runs, entry.Name())); dir.Exists() {
			return dir, true
		}
	}
	return "", false
}
