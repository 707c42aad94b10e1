// Package standin installs stand-ins for batch systems whose servers the tests cannot have. Their jobs really run, on
// this machine.
//
// The commands read these variables and pass them on to jobs:
//
//	STANDIN_DIR     an existing folder for the state; removing it ends all jobs
//	STANDIN_HOSTS   the cluster's hosts, separated by spaces (default localhost)
//	STANDIN_MINUTE  how long Cobalt takes a minute to be, such as 100ms, as its shortest job is five minutes
//
// Jobs also get the submitter's HOME and PATH, in place of the site's profile. Both systems start a job through a
// login shell, where /etc/profile may reset PATH, so a test that needs its own PATH sets it in $HOME/.bash_profile.
//
// The queue main is the default, and jobs in the queue stopped never start. A job waits while the hosts it needs are
// busy.
package standin

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var commands = map[string][]string{
	"pbs":    {"qsub", "qstat", "qselect", "qdel", "pbsdsh"},
	"cobalt": {"qsub", "qstat", "qdel"},
}

// Install builds the stand-in for system, pbs or cobalt, and links its commands into binDir.
func Install(t testing.TB, system, binDir string) {
	t.Helper()
	if commands[system] == nil {
		t.Fatalf("no stand-in for %q", system)
	}
	program, err := filepath.Abs(filepath.Join(binDir, "standin-"+system))
	if err != nil {
		t.Fatal(err)
	}
	source := "github.com/muster-hpc/muster/test/standin/" + system
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, source)
	build.Env = startingEnvironment
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the %s stand-in: %v\n%s", system, err, out)
	}
	for _, name := range commands[system] {
		if err := os.Symlink(program, filepath.Join(binDir, name)); err != nil {
			t.Fatal(err)
		}
	}
}

// A test that has changed HOME would otherwise build with an empty cache.
var startingEnvironment = os.Environ()
