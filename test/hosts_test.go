package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

func TestAllFoldersInAProjectsFolderKeepItsSetgidBit(t *testing.T) {
	u := harness.New(t)
	u.Check(os.Chmod(u.Home, fs.ModeSetgid|0o750))
	u.Check(os.Mkdir(u.Workspace, 0o750))
	u.Muster("run", "--stage-out", "staged", "mkdir", "-p", "staged/inner")
	u.Muster("run", "--stdout", "own/out", "--creates", "made/it", "touch", "made/it")
	u.Muster("run", "--array", "1-2", "--stdout", "shared/out", "true")
	u.Muster("record", "records/first")

	var folders []string
	u.Check(filepath.WalkDir(u.Home, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := os.Stat(path); err == nil && entry.IsDir() && info.Mode()&fs.ModeSetgid == 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		folders = append(folders, path)
		return err
	}))
	u.Contains(strings.Join(folders, "\n"), "ws/journal", "staged/inner", "own", "made", "shared", "records/first")
	u.Equal(u.Run("stat", "-c", "%a", "ws"), "2700\n")
}

// These stand-ins follow loginctl(1) and systemd-run(1). The second is from before --expand-environment.
const (
	standInLoginctl = `#!/bin/sh
[ "$1" = show-user ] || exit 1
if [ $# = 1 ]; then echo "$LOGIND"; else echo "UID=$2"; echo "Linger=$LINGER"; fi`
	standInSystemdRun = `#!/bin/sh
[ "$1 $2 $3 $4" = "--user --scope --quiet --" ] || { echo "unrecognized option" >&2; exit 1; }
[ -z "$NO_BUS" ] || { echo "Failed to connect to bus" >&2; exit 1; }
shift 4; SCOPE=own exec "$@"`
)

func TestTheServerOutlivesALogoutOrUpSaysWhyNot(t *testing.T) {
	for name, c := range map[string]struct {
		kills     bool
		variables []string
		inScope   bool
		warning   string
	}{
		"nothing is killed": {variables: []string{"LINGER=yes"}},
		"the user lingers":  {kills: true, variables: []string{"LINGER=yes"}, inScope: true},
		"no linger":         {kills: true, variables: []string{"LINGER=no"}, warning: "`loginctl enable-linger`"},
		"no user manager":   {kills: true, variables: []string{"LINGER=yes", "NO_BUS=1"}, warning: "connect to bus"},
	} {
		t.Run(name, func(t *testing.T) {
			u := harness.New(t).With(c.variables...).With("XDG_SESSION_ID=7", "LOGIND=KillUserProcesses=no")
			if c.kills {
				u = u.With("LOGIND=KillUserProcesses=yes\nKillExcludeUsers=somebody else")
			}
			u.Write("bin/loginctl", standInLoginctl)
			u.Write("bin/systemd-run", standInSystemdRun)
			said := u.Start("muster", "up").Expect(0, c.warning).Stderr()
			u.Equal(strings.Contains(said, "log out"), c.warning != "")
			environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", u.Status().PID))
			u.Check(err)
			u.Equal(strings.Contains(string(environment), "SCOPE=own"), c.inScope)
		})
	}
}
