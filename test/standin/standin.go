// Package standin installs stand-ins for batch systems whose servers CI cannot have. Their jobs really run, on this
// machine. test/lab/built has the tests of the real ones.
//
// The commands read these variables and pass them on to jobs:
//
//	STANDIN_DIR     an existing folder for the state; removing it ends all jobs
//	STANDIN_HOSTS   the cluster's hosts, separated by spaces (default localhost)
//	STANDIN_MINUTE  how long a minute of a job's time limit lasts, such as 100ms; PBS ignores it
//
// Jobs also get the submitter's HOME and PATH, in place of the site's profile. PBS's jobs and all pilots start in a
// login shell, where /etc/profile may reset PATH, so a test that needs its own PATH sets it in $HOME/.bash_profile.
//
// The queue main is the default, and jobs in the queue stopped never start. A job waits while the hosts it needs are
// busy.
package standin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

type standIn struct {
	commands []string
	// program builds it once, and returns the executable's content.
	program func() ([]byte, error)
}

var standIns = map[string]standIn{
	"pbs":    {[]string{"qsub", "qstat", "qselect", "qdel", "pbsdsh"}, buildOnce("pbs")},
	"cobalt": {[]string{"qsub", "qstat", "qdel"}, buildOnce("cobalt")},
	"lsf":    {[]string{"bsub", "bjobs", "bkill", "bmod", "blaunch", "bparams"}, buildOnce("lsf")},
	"flux":   {[]string{"flux"}, buildOnce("flux")},
}

// A test that has changed HOME would otherwise build with an empty cache.
var startingEnvironment = os.Environ()

func buildOnce(system string) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		dir, err := os.MkdirTemp("", "muster-standin-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		path := filepath.Join(dir, system)
		source := "github.com/muster-hpc/muster/test/standin/" + system
		build := exec.Command("go", "build", "-buildvcs=false", "-o", path, source)
		build.Env = startingEnvironment
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, out)
		}
		return os.ReadFile(path)
	})
}

// Install puts the stand-in for a system into binDir, with a link for each of its commands.
func Install(t testing.TB, system, binDir string) {
	t.Helper()
	standIn, ok := standIns[system]
	if !ok {
		t.Fatalf("no stand-in for %q", system)
	}
	program, err := standIn.program()
	if err != nil {
		t.Fatalf("building the %s stand-in: %v", system, err)
	}
	name := "standin-" + system
	if err := writeExecutable(filepath.Join(binDir, name), program); err != nil {
		t.Fatal(err)
	}
	for _, command := range standIn.commands {
		if err := os.Symlink(name, filepath.Join(binDir, command)); err != nil {
			t.Fatal(err)
		}
	}
}

func writeExecutable(path string, content []byte) error {
	// A child forked by another test would hold the file open, and make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, 0o755)
}
