package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/test/harness"
	"github.com/muster-hpc/muster/test/standin"
)

// ageRun makes the only run of today an old one, and returns its new path.
func ageRun(u *harness.User, number int) string {
	u.T.Helper()
	fresh, _ := filepath.Glob(u.Path(".muster/runs/20[2-9]*"))
	u.Equal(len(fresh), 1)
	path := u.Path(fmt.Sprintf(".muster/runs/20010101-%06d.000-abcd", number))
	u.Check(os.Rename(fresh[0], path))
	then := time.Now().AddDate(0, 0, -workspace.KeptDays-1)
	// Not every run has a mark.
	_ = os.Chtimes(filepath.Join(path, "spent"), then, then)
	return path
}

func addNewerRuns(u *harness.User) {
	for number := range workspace.KeptRuns {
		u.Check(os.Mkdir(u.Path(fmt.Sprintf(".muster/runs/20020101-%06d.000-abcd", number)), 0o700))
	}
}

func TestOnlySpentRunsAreRemoved(t *testing.T) {
	u := harness.New(t).With("MUSTER_WORKSPACE=")
	tests := []struct {
		script  string
		isSpent bool
	}{
		{`muster run true`, true},
		{`muster run --array 1-3 --shell 'echo {index}; echo note >&2; test {index} != 2' >file 2>&1`, true},
		{`muster run --array 1-3 --keep-order --label -- printf {index} | cat`, true},
		{`muster run --array 1-3 --stdout all.txt -- echo {index}`, true},
		{`muster run --shell 'echo only $((6 * 7))' >/dev/null`, true},
		{`muster run -- head -c 2000000 /dev/zero >/dev/null`, false},
		{`muster run -- seq 1000000 | head -1`, false},
		{`muster run -- echo lost >/dev/full`, false},
		{`muster run --array 1-2 --retries 1 --shell 'echo {attempt}; test {attempt} = 2'`, false},
		{`muster run -- muster submit echo child`, false},
		{`muster run --array 1-9%1 --max-fails 1 false`, false},
		{`muster run --array 1-2 --stdout all.txt --shell 'echo {index}; rm -f all.txt; mkdir -p all.txt'`, false},
		{`muster run --shell 'echo mine > $MUSTER_WORKSPACE/notes.txt'`, false},
	}
	var paths []string
	for number, test := range tests {
		u.Try("bash", "-c", test.script)
		paths = append(paths, ageRun(u, number))
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		run := u.Start("muster", "run", "--shell", "echo started >&2; sleep 1000")
		run.AwaitStderr("started")
		run.Signal(signal)
		run.Wait()
		u.AwaitNoProcesses()
		paths = append(paths, ageRun(u, len(paths)))
	}
	addNewerRuns(u)

	u.Start("muster", "run", "true").Expect(0, "old runs are removed", u.Path(".muster/printed"))
	u.NotContains(u.Start("muster", "run", "true").Expect(0).Stderr(), "old runs")
	for number, path := range paths {
		isSpent := number < len(tests) && tests[number].isSpent
		if workspace.Dir(path).Exists() == isSpent {
			t.Errorf("run %d: it should be spent: %t", number, isSpent)
		}
	}
	printed := u.Run("sh", "-c", "cat .muster/printed/*")
	u.Contains(printed, "echo only", "<==\nonly 42\n")
	u.Equal(strings.Count(printed, "==>"), 1)
}

// Its pilot has a ticket and a copy of the binary in the workspace, which would keep the run if they were left.
func TestARunInAnAllocationIsSpentToo(t *testing.T) {
	u := harness.New(t)
	u.Run("mkdir", "bin", "site")
	standin.Install(t, "pbs", u.Path("bin"))
	u = u.With("MUSTER_WORKSPACE=", "STANDIN_DIR="+u.Path("site"))
	u.Write("job.sh", fmt.Sprintf("#!/bin/sh\ncd\nexport PATH=%s:$PATH MUSTER_LISTEN=127.0.0.1\n"+
		"%s run printenv PBS_JOBID >id\necho $? >ended\n", u.Path("bin"), harness.Binary))
	id := u.Run("qsub", "-f", "-l", "walltime=00:10:00", "job.sh")
	u.Equal(u.AwaitLines("ended", 1), []string{"0"})
	u.Equal(u.Read("id"), id)
	path := ageRun(u, 0)
	addNewerRuns(u)
	u.Muster("run", "true")
	u.Equal(workspace.Dir(path).Exists(), false)
}
