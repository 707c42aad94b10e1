package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// These tests inject faults through stand-ins for Slurm's commands, whose jobs never start. The lab has the real Slurm.

// standInScript takes a command's name, and what it usually does.
const standInScript = `#!/bin/sh
cd "$HOME"
echo "$*" >>%[1]s.calls
if test -e %[1]s.does; then . ./%[1]s.does; exit; fi
%[2]s
`

// standInSlurm logs each call in COMMAND.calls. A file COMMAND.does, if present, replaces what that command does.
func standInSlurm(t *testing.T) *harness.User {
	u := harness.New(t)
	for name, does := range map[string]string{
		"sbatch": `env >sbatch.env; cat >script; id=$(wc -l <sbatch.calls); ` +
			`echo "$id|PENDING|Priority|main|other" >>queue; echo $id`,
		"squeue":  `cat queue`,
		"scancel": ``,
	} {
		u.Write("bin/"+name, fmt.Sprintf(standInScript, name, does))
	}
	return u
}

func calls(u *harness.User, command string) int { return len(u.Lines(command + ".calls")) }

func awaitPolls(u *harness.User, n int) { u.AwaitLines("squeue.calls", calls(u, "squeue")+n) }

func TestAnEnclosingAllocationDoesNotLeakIntoSbatch(t *testing.T) {
	u := standInSlurm(t)
	leaks := []string{
		"SLURM_CPU_BIND=mask_cpu:0xf", "SLURM_CPUS_PER_TASK=4", "SLURM_MEM_PER_CPU=100", "PMIX_RANK=3",
		"CUDA_VISIBLE_DEVICES=2",
	}
	u.With(leaks...).With("SLURM_CONF=/etc/site.conf", "SBATCH_ACCOUNT=lab").Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h", "--min-pilots", "1")
	u.AwaitLines("queue", 1)
	u.Contains(u.Read("sbatch.env"), "SLURM_CONF=/etc/site.conf", "SBATCH_ACCOUNT=lab")
	for _, leak := range leaks {
		u.Equal(slices.Contains(u.Lines("sbatch.env"), leak), false)
	}
	u.Contains(u.Read("sbatch.calls"), "--export=NONE")
	u.NotContains(u.Read("script"), "PRIVATE KEY")
}

func TestManyPilotsAndWatchersMakeOneQueryAtATime(t *testing.T) {
	const interval = 200 * time.Millisecond
	u := standInSlurm(t)
	began := time.Now()
	u.Muster("up", "--poll", "200ms")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h", "--min-pilots", "200")
	watch := func() {
		var watchers []*harness.Command
		for range 10 {
			watchers = append(watchers, u.Start("muster", "pilots"), u.Start("muster", "status"))
		}
		for _, watcher := range watchers {
			watcher.Expect(0)
		}
	}
	u.AwaitLines("queue", 200)
	watch()
	awaitPolls(u, 2)
	if made := calls(u, "squeue"); made > int(time.Since(began)/interval) {
		t.Fatalf("%d queries in %v", made, time.Since(began))
	}

	open := u.Gate("gate")
	u.Write("squeue.does", "echo >>hanging; flock -s gate cat queue")
	u.AwaitLines("hanging", 1)
	for hung := time.Now(); time.Since(hung) < 5*interval; {
		watch()
	}
	u.Equal(u.Read("hanging"), "\n")
	open()
	u.Equal(u.Status().PilotsQueued, 200)
	u.Equal(calls(u, "sbatch"), 200)
	u.Muster("down")
	u.Equal(calls(u, "scancel"), 200)
}

func TestOnlyAClearAnswerEndsAPilot(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ answer, reason string }{
		"invalid id":   {`echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1`, "no longer lists"},
		"not listed":   {``, "no longer lists"},
		"preempted":    {`echo '1|PREEMPTED|None|main|x'`, "PREEMPTED"},
		"node failure": {`echo '1|NODE_FAIL|NodeDown|main|x'`, "NODE_FAIL (NodeDown)"},
	} {
		t.Run(name, func(t *testing.T) {
			u := standInSlurm(t)
			u.Muster("up", "--poll", "100ms")
			u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h")
			u.Muster("submit", "true")
			u.Await("the queue's reason", func() bool { return strings.Contains(u.Muster("why", "1"), "PENDING (Priority)") })
			for _, unclear := range []string{
				`echo "squeue: error: Socket timed out on send/recv operation" >&2; exit 1`,
				`echo '1|NEW_KIND|None|main|x'`,
				`echo gibberish`,
			} {
				u.Write("squeue.does", unclear)
				awaitPolls(u, 3)
				u.Equal(u.Pilots()[0].State, "queued")
				u.Equal(calls(u, "sbatch"), 1)
			}
			u.Write("squeue.does", test.answer)
			u.AwaitLines("sbatch.calls", 2)
			u.Contains(u.Pilots()[0].Reason, test.reason)
		})
	}
}

// The core's tests cover a whole day of failures, on a simulated clock.
func TestAFailingSubmitIsShownAndRecoversUnaided(t *testing.T) {
	u := standInSlurm(t)
	u.Write("sbatch.does", `echo "sbatch: error: Invalid account" >&2; exit 1`)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h", "--cpus", "1", "--max-pilots", "50")
	u.Muster("submit", "--array", "1-2", "true")
	u.Await("the error", func() bool { return strings.Contains(u.Muster("status"), "Invalid account") })
	// Each resume lifts the back-off.
	for range 30 {
		failed := calls(u, "scancel")
		u.Muster("pool", "resume", "p")
		u.Await("another failure", func() bool { return calls(u, "scancel") > failed && u.Status().PilotsQueued == 0 })
	}
	if files := countFiles(u); files > 15 {
		t.Fatalf("the workspace has %d files", files)
	}
	u.Run("rm", "sbatch.does")
	u.AwaitLines("queue", 2)
}

func TestAPilotWhoseIDWasLostIsFoundByItsTag(t *testing.T) {
	u := standInSlurm(t)
	open := u.Gate("gate")
	u.Write("sbatch.does", `echo "4242|PENDING|None|main|${2#--job-name=}" >>queue; flock -s gate true`)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h", "--min-pilots", "1")
	u.AwaitLines("queue", 1)
	killServer(u)
	open()
	// A run in between leaves the pilot what it needs to start.
	u.Muster("run", "true")
	u.Contains(u.Run("ls", "ws/pilots"), "muster-", "1.ticket")
	u.Muster("up", "--poll", "100ms")
	u.Await("the id", func() bool { return u.Pilots()[0].BatchID == "4242" })
	u.Equal(calls(u, "sbatch"), 1)
}

func TestDownSaysWhichPilotsItCouldNotGiveBack(t *testing.T) {
	u := standInSlurm(t)
	u.Write("scancel.does", "echo Unable to contact slurm controller >&2; exit 1")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h", "--min-pilots", "1")
	u.Await("the id", func() bool { return len(u.Pilots()) == 1 && u.Pilots()[0].BatchID == "1" })
	u.Start("muster", "down").Expect(125, "slurm job 1", "Unable to contact")
	u.Run("rm", "scancel.does")
	u.Muster("down")
	u.Equal(calls(u, "scancel"), 2)
}

func TestANodeOffersWhatSlurmGranted(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	granted := u.With("SLURM_JOB_ID=5", "SLURM_CPUS_ON_NODE=4", "SLURM_MEM_PER_CPU=768")
	joinWithLimit := func(name, limit string) (*harness.Command, client.Node) {
		u.Write("bin/scontrol", "#!/bin/sh\necho JobId=5 RunTime=00:10:00 TimeLimit="+limit+" MinMemoryCPU=768M\n")
		agent := granted.Agent(name, "--cpus", "4")
		node := u.Nodes()[0]
		u.Contains(strings.Join(node.Limits, "\n"), "memory: 3 GiB (granted by Slurm)")
		return agent, node
	}
	for i, noLimit := range []string{"UNLIMITED", "INVALID", "Partition_Limit"} {
		agent, node := joinWithLimit(fmt.Sprint("n", i), noLimit)
		u.Equal(node.Ends, (*time.Time)(nil))
		agent.Signal(syscall.SIGTERM)
		agent.Expect(0)
	}
	_, node := joinWithLimit("n3", "1-00:00:00")
	if left := node.Ends.Sub(*node.Joined); left > 23*time.Hour+50*time.Minute || left < 23*time.Hour+40*time.Minute {
		t.Fatalf("the node has %v left", left)
	}

	open := u.Gate("gate")
	u.Muster("submit", "--array", "1-2", "--mem", "2G", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Equal(u.Tasks("1.2")[0].State, client.Waiting)
	open()
	u.Muster("wait", "1")
	tasks := u.Tasks("1")
	u.Equal(tasks[1].Started.Before(*tasks[0].Finished), false)
}

func TestARunSaysThatItWaitsAtTheLimitOnJobs(t *testing.T) {
	u := standInSlurm(t)
	u.Write("sbatch.does", `echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1`)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "1h", "--cpus", "1")
	u.Start("muster", "run", "true").AwaitStderr("pool p is at your limit on jobs")
	u.Equal(u.Pilots()[0].State, "ended")
	u.Run("rm", "sbatch.does")
	u.AwaitLines("queue", 1)
	u.Muster("cancel", "1")
}
