package workspace

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Variable names the workspace when no flag does.
const Variable = "MUSTER_WORKSPACE"

// Choose returns the workspace at path, else the one in the variable, else the default one.
func Choose(path string) (dir Dir, named bool, err error) {
	if path == "" {
		path = os.Getenv(Variable)
	}
	named = path != ""
	if !named {
		path, err = UnderHome("default")
		if err != nil {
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
	if err != nil {
		return false
	}
	others, err := os.Stat(other.Journal())
	return err == nil && own.ModTime().After(others.ModTime())
}

// UnderHome returns a path in the folder that muster keeps in the user's home.
func UnderHome(name string) (string, error) {
	home, err := homeFolder()
	if err != nil {
		return "", fmt.Errorf("%w: name a workspace with --workspace", err)
	}
	return filepath.Join(home, ".muster", name), nil
}

func homeFolder() (string, error) {
	home, errUnset := os.UserHomeDir()
	if errUnset == nil {
		return home, nil
	}
	// HTCondor's jobs have no HOME.
	account, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil || account.HomeDir == "" {
		return "", errUnset
	}
	return account.HomeDir, nil
}

// NewRun returns an unused workspace for a run that named none.
func NewRun() (Dir, error) {
	runs, err := UnderHome("runs")
	return NewIn(runs), err
}

// NewIn returns an unused workspace in a folder. Names sort by age.
func NewIn(folder string) Dir { return Dir(filepath.Join(folder, newName(time.Now()))) }

const nameTime = "20060102-150405.000-"

func newName(now time.Time) string {
	return now.UTC().Format(nameTime) + strings.ToLower(rand.Text()[:4])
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
