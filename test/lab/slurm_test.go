//go:build lab

package lab

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// listGoSources writes the names of real files to "files", and returns what sha256sum itself says of them.
func listGoSources(u *harness.User) []string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	u.Check(err)
	u.Write("files", u.Run("find", strings.TrimSpace(string(root))+"/src/", "-type", "f"))
	return harness.SortedLines(u.Run("xargs", "-a", "files", "-d", "\n", "sha256sum"))
}

func TestEveryNodeOfAnAllocationTakesPart(t *testing.T) {
	u := onHead(t)
	want := listGoSources(u)
	u.Equal(harness.SortedLines(u.Run("salloc", "-N3", "sh", "-c", "muster run --each - -- sha256sum {} <files")), want)
	u.Equal(nodesUsed(u, "last"), allNodes)
}

func TestARunUnderSrunIsRefused(t *testing.T) {
	u := onHead(t).With("MUSTER_WORKSPACE=")
	u.Start("srun", "-N2", "-n2", "muster", "run", "true").Expect(2, "one of 2 copies of muster")
	u.NotContains(u.Start("salloc", "-N2", "-n2", "muster", "run", "true").Expect(0).Stderr(), "copies")
}

func TestATaskThatScancelStopsHasNotSucceeded(t *testing.T) {
	u := onHead(t)
	u.Write("plain", "#!/bin/bash\ntrap 'exit 0' TERM\necho >>started\nsleep 999 & wait\n")
	// Bash may put off one of two traps that come together.
	u.Write("saver", `#!/usr/bin/perl
$SIG{TERM} = sub {};
$SIG{USR1} = sub { system "echo >>saved"; exit 0 };
system "echo >>started";
sleep 1 while 1;
`)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "1h")
	u.Muster("submit", "--array", "1-20", "--cpus", "0.05", "./plain")
	u.Muster("submit", "--signal", "USR1@5m", "./saver")
	u.AwaitLines("started", 21)
	u.Muster("pool", "pause", "p")
	u.Run("scancel", "--me")
	u.Await("the node to leave", func() bool { return len(u.Nodes()) == 0 })
	u.Equal(u.Status().Tasks.Waiting, int64(21))
	u.Equal(u.Read("saved"), "\n")
}

func TestAPoolStartsEmptyAndEndsEmpty(t *testing.T) {
	u := onHead(t)
	want := listGoSources(u)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "10m", "--max-pilots", "3", "--idle", "1s")
	u.Equal(u.Run("squeue", "--noheader"), "")
	u.Equal(harness.SortedLines(u.Muster("run", "--each", "files", "--", "sha256sum", "{}")), want)
	awaitEmptyQueue(u)
	// Now and then srun fails, and the pool replaces that pilot.
	served := slices.DeleteFunc(u.Pilots(), func(p client.Pilot) bool { return p.State == "failed" })
	for _, pilot := range served {
		u.Equal(pilot.State, "ended")
		u.Equal(pilot.Reason, "idle for 1s")
	}
	u.Equal(len(served) > 1, true)
}

func TestNodesOfferTheirGrant(t *testing.T) {
	u := onHead(t)
	u.Write("job.sh", `#!/bin/sh
muster run --array 1-2 --gpus 1 --shell \
	'echo "$(hostname) $CUDA_VISIBLE_DEVICES $SLURM_SUBMIT_DIR $SLURM_JOB_NAME ${SLURM_PROCID-none}"' >out
muster run --mem 4G true 2>>out
muster run --time 1h true 2>>out
muster run srun --overlap -N2 -n2 hostname >steps
`)
	u.Run("sbatch", "--wait", "-N2", "--ntasks-per-node=1", "--cpus-per-task=2", "--gres=gpu:1", "--mem=3000",
		"--time=5", "job.sh")
	u.Contains(u.Read("out"), "node1 0 "+u.Home+" job.sh none", "node2 0 "+u.Home,
		"needs 4 GiB of memory, has 2.93 GiB", "needs 1h of time left")
	u.Equal(u.Lines("steps"), []string{"node1", "node2"})
	node := harness.List[client.Node](u, "nodes", "--all")[0]
	u.Equal(node.GPUs, 1.0)
	u.Equal(node.MemoryMiB, int64(3000))
	u.Equal(node.Ends.Sub(*node.Joined).Round(time.Minute), 5*time.Minute)
}

func TestACancelledScriptIsSubmittedAgainAndFinishes(t *testing.T) {
	u := onHead(t)
	open := u.Gate("gate")
	u.Write("job.sh", `#!/bin/sh
muster run --name sweep --resume --array 1-60 --shell \
	'test {index} -le 30 || { setsid sleep 999 & echo >>blocked; flock -s gate kill $!; }; echo {index} >>done'
`)
	id := strings.TrimSpace(u.Run("sbatch", "--parsable", "-N3", "job.sh"))
	u.AwaitLines("blocked", 3)
	u.Await("the first half", func() bool { return u.Status().Tasks.Succeeded == 30 })
	u.Run("scancel", id)
	awaitEmptyQueue(u)
	u.AwaitNoProcesses()
	u.Equal(u.Status().Tasks.Failed, int64(0))

	open()
	u.Run("sbatch", "--wait", "-N2", "job.sh")
	u.Equal(u.Lines("done"), harness.Numbers(1, 60))
	u.Equal(u.Status().Tasks, client.Counts{Tasks: 60, Succeeded: 60})
}

func TestAgentsEndWithAKilledRun(t *testing.T) {
	u := onHead(t)
	open := u.Gate("gate")
	allocation := u.Start("salloc", "-N3", "sh", "-c",
		`muster run --array 1-3 --shell 'setsid sleep 999 & echo >>started; wait' & echo $! >pid; wait; flock -s gate true`)
	u.AwaitLines("started", 3)
	u.Run("kill", "-9", u.AwaitLines("pid", 1)[0])
	u.Await("the agents and tasks to end while the allocation lasts", func() bool {
		for _, words := range u.Processes() {
			if strings.HasPrefix(words, "sleep") || strings.Contains(words, "agent") {
				return false
			}
		}
		return true
	})
	open()
	allocation.Expect(0)
}

func TestTheServerMovesToAnotherHost(t *testing.T) {
	u := onHead(t)
	open := u.Gate("gate")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--nodes", "2", "--cpus", "2", "--time", "10m")
	u.Muster("submit", "--array", "1-4", "--shell", "echo {index} $$ >>started; flock -s gate true; echo {index} $$")
	started := u.AwaitLines("started", 4)
	elsewhere := on("node3", u)
	elsewhere.Start("muster", "up").Expect(0, "already up", "on head")

	u.Run("kill", "-9", fmt.Sprint(u.Status().PID))
	elsewhere.Start("muster", "up").Expect(0, "the server is up", "on node3")
	open()
	u.Muster("wait", "1")
	u.Equal(harness.SortedLines(u.Muster("logs", "1")), started)
	u.Equal(u.Lines("started"), started)
	u.Equal(len(u.Pilots()), 1)
}

func TestTasksOfACancelledPilotRunAgainWithoutARetry(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "10m")
	u.Muster("submit", "--array", "1-2", "--shell", "test {attempt} = 2 || { setsid sleep 999 & wait $!; }")
	u.AwaitRunning(2)
	u.Run("scancel", u.Pilots()[0].BatchID)
	u.Muster("wait", "1")
	u.Contains(u.Tasks("1")[0].Earlier[0].Reason, "evicted")
}

func TestAPilotThatFailsToStartShowsItsErrors(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "1", "--time", "10m", "--", "--partition=absent")
	run := u.Start("muster", "run", "printenv", "TOOL")
	run.AwaitStderr("invalid partition specified: absent")

	u.Muster("pool", "set", "p", "--setup", "modul load tool", "--")
	run.AwaitStderr("modul: command not found")
	u.Contains(u.Muster("pilots"), "modul: command not found")
	u.Contains(u.Muster("why", "1"), "modul: command not found")

	u.Muster("pool", "set", "p", "--setup", `export TOOL="it's $(hostname)"`)
	u.Contains(run.Expect(0).Stdout(), "it's node")
}

func TestAQueuedPilotSaysWhyAndIsWithdrawn(t *testing.T) {
	u := onHead(t)
	u.Muster("up", "--poll", "1s")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "1", "--time", "1h", "--", "--partition=short")
	u.Start("muster", "run", "true").AwaitStderr("PENDING (PartitionTimeLimit), so it will not start")
	u.Muster("pool", "set", "p", "--", "--begin=now+1hour")
	u.Await("Slurm's reason", func() bool { return strings.Contains(u.Muster("why", "1"), "PENDING (BeginTime)") })
	u.Muster("down")
	u.Equal(u.Run("squeue", "--noheader"), "")
}

func TestAnAllocationJoinsTheLoginNodesServer(t *testing.T) {
	u := onHead(t).With("MUSTER_WORKSPACE=")
	u.Muster("up")
	defer u.Muster("down")
	// Until it has, a run inside it has a server of its own.
	u.Start("salloc", "-N2", "muster", "run", "true").Expect(0, ".muster/runs")
	u.Equal(u.Status().Jobs, 0)
	u.Run("salloc", "-N3", "sh", "-c", "muster up --here && muster run --array 1-3 true")
	u.Equal(nodesUsed(u, "1"), allNodes)
	u.Await("the pilot to end with the allocation", func() bool { return u.Status().PilotsRunning == 0 })
}
