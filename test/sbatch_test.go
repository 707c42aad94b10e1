package test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// scripts/sbatch.txtar has the commands, and the lab compares them with Slurm's.

func TestAsSlurmEndsItsJobsAsRunDoes(t *testing.T) {
	u := harness.New(t)
	const submit = `sbatch --wrap 'echo >>started; test -e again || sleep 999'; echo submitted >&2; sleep 999`
	stopped := u.Start("muster", "as-slurm", "--here", "sh", "-c", submit)
	u.AwaitLines("started", 1)
	stopped.AwaitStderr("submitted")
	stopped.Signal(syscall.SIGTERM)
	stopped.Expect(128+int(syscall.SIGTERM), "1 job left unfinished")
	u.AwaitNoProcesses()

	// Tests that run in the background inherit an ignored SIGINT.
	interrupted := u.Start("env", "--default-signal=INT", "muster", "as-slurm", "--here", "sh", "-c", submit)
	u.AwaitLines("started", 2)
	interrupted.AwaitStderr("submitted")
	interrupted.Signal(syscall.SIGINT)
	interrupted.Expect(128+int(syscall.SIGINT), "cancelled 1 job")
	u.AwaitNoProcesses()

	u.Write("again", "")
	u.Muster("up", "--here")
	u.Muster("wait", "1")
	u.Equal(u.Status().Tasks, client.Counts{Tasks: 2, Succeeded: 1, Cancelled: 1})
}

func TestScriptsOutliveTheirServerAndReplay(t *testing.T) {
	u, _ := withNodes(t, "n1", "n2")
	open := u.Gate("gate")
	u.Write("job.sh", "#!/bin/sh\n#SBATCH -N2 -o out\necho >started; flock -s gate true; srun -l echo \"$1\" | sort\n")
	id := strings.TrimSpace(u.Muster("sbatch", "--parsable", "job.sh", "{} %7B"))
	u.Muster("sbatch", "--dependency=afterok:"+id, "--wrap", "cp out copy")
	u.AwaitLines("started", 1)
	killServer(u)
	u.Muster("up")
	u.Equal(u.Muster("as-slurm", "squeue", "-h", "-j", id, "-o", "%t %D"), "R 2\n")
	open()
	u.Muster("wait")
	const want = "0: {} %7B\n1: {} %7B\n"
	u.Equal(u.Read("copy"), want)

	u.Check(os.Remove(u.Path("out")))
	u.Check(os.Remove(u.Path("copy")))
	u.Muster("record", "past")
	u.Muster("replay", "past")
	u.Equal(u.Read("copy"), want)
}

func TestAJobWithIfFailedRunsOnlyAfterAFailure(t *testing.T) {
	u, _ := withNodes(t, "n1")
	open := u.Gate("gate")
	u.Muster("submit", "--name", "good", "flock", "-s", "gate", "true")
	u.Muster("submit", "--name", "bad", "false")
	for _, earlier := range []string{"good", "bad"} {
		u.Muster("submit", "--after-any", earlier, "--if-failed", "--shell", "echo "+earlier+" >>rescued")
	}
	killServer(u)
	u.Muster("up")
	open()
	u.Try("muster", "wait")
	u.Muster("submit", "--after-any", "good", "--if-failed", "--shell", "echo late >>rescued")
	u.Try("muster", "wait")
	u.Equal(u.Read("rescued"), "bad\n")
	u.Contains(u.Muster("why", "3"), "only if job 1 failed")
	u.Try("muster", "submit", "--if-failed", "true").Expect(2, "after-any")
}
