package test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// family starts four descendants that ignore SIGTERM: in the group, in another session, orphaned, and with no
// environment.
const family = `trap '' TERM
sleep 999 & echo $! >>pids
setsid sleep 999 & echo $! >>pids
(setsid sleep 999 >/dev/null 2>&1 & echo $! >>pids)
env -i setsid /bin/sleep 999 & echo $! >>pids
wait`

func TestCancelEndsTheWholeTreeBeforeFreeingItsRoom(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "2")
	open := u.Gate("gate")
	u.Muster("submit", "--name", "neighbour", "flock", "-s", "gate", "true")
	u.Muster("submit", "--name", "tree", "--grace", "300ms", "--shell", family)
	pids := u.AwaitLines("pids", 4)
	u.Muster("submit", "--name", "next", "--shell", `for pid in $(cat pids); do test ! -e /proc/$pid || exit 1; done`)

	u.Muster("cancel", "tree")
	u.Muster("wait", "next")
	u.Equal(anyAlive(u, pids), false)
	u.Equal(u.Tasks("tree")[0].State, client.Cancelled)
	u.Equal(u.Tasks("neighbour")[0].State, client.Running)
	open()
	u.Muster("wait", "neighbour")
}

func TestCancelGivesEachDescendantItsGrace(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Write("child", `#!/bin/sh
trap 'flock -s gate true; echo saved >>log; exit' TERM
echo ready >>log
sleep 999 & wait
`)
	open := u.Gate("gate")
	u.Muster("submit", "--grace", "1h", "--shell", "setsid ./child & wait")
	u.AwaitLines("log", 1)
	u.Muster("cancel", "last")
	u.Start("muster", "wait", "--timeout", "300ms", "last").Expect(124)
	open()
	u.Start("muster", "wait", "last").Expect(1, "cancelled")
	u.Equal(u.Lines("log"), []string{"ready", "saved"})
}

func TestWhatAFinishedTaskLeavesIsKilled(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Muster("run", "--grace", "100ms", "--shell", strings.TrimSuffix(family, "wait"))
	u.Muster("run", "--grace", "100ms", "--shell", "(env -i setsid /bin/sleep 999 >/dev/null 2>&1 & echo $! >>pids)")
	pids := u.AwaitLines("pids", 5)
	u.Await("the strays to die", func() bool { return !anyAlive(u, pids) })
}

func TestABackgroundFilterGetsToFinish(t *testing.T) {
	u := harness.New(t)
	u.Equal(u.Muster("run", "bash", "-c", "echo hello > >(tr a-z A-Z)"), "HELLO\n")
}

func TestALeftoverThatWorksIsWaitedForAndAnIdleOneIsNamed(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "4")
	// It works for longer than an idle one is given.
	u.Write("work", "#!/bin/sh\nfor i in $(seq 15); do echo $i; sleep 0.1; done >$1.part; mv $1.part $1\n")
	u.Muster("submit", "--grace", "1s", "--shell", "./work child &")
	u.Muster("submit", "--grace", "1s", "--shell", "(setsid ./work daemon >/dev/null 2>&1 &)")
	u.Muster("submit", "--grace", "1s", "--shell", "sleep 999 &")
	u.Muster("submit", "--grace", "1s", "--shell", "(sleep 2; echo >late) &")
	u.Muster("wait", "1", "2", "3", "4")
	u.Equal(u.Read("late"), "\n")
	u.Contains(u.Muster("logs", "--stderr", "3"), "idle processes")
	u.Equal(u.Lines("child"), harness.Numbers(1, 15))
	u.Equal(u.Lines("daemon"), harness.Numbers(1, 15))
	u.Equal(u.Tasks("1")[0].Reason, "")
	u.Contains(u.Tasks("3")[0].Reason, "idle processes, which were ended: sleep")
}

// Each is born, leaves its group and calls exec while muster looks at its task's end.
func TestEveryDaemonIsWaitedFor(t *testing.T) {
	u := harness.New(t)
	u.Write("work", "#!/bin/sh\nsleep 0.3; echo $1 >>done\n")
	u.Muster("run", "--array", "1-400", "--cpus", "0.05",
		"--shell", "(setsid env env env ./work {index} >/dev/null 2>&1 &)")
	u.Equal(u.Lines("done"), harness.Numbers(1, 400))
}

func TestALoopThatLogsForEverDoesNotKeepItsTask(t *testing.T) {
	u := harness.New(t)
	u.Start("muster", "run", "--grace", "1s", "--shell", "while sleep 0.5; do echo load >>log; done &").
		Expect(0, "idle processes")
}

// The parent-death signal follows a thread, so tasks must outlast whatever the agent's threads do.
func TestManyTasksOutliveTheAgentsBusyThreads(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "202")
	open := u.Gate("gate")
	u.Muster("submit", "--name", "long", "--array", "1-200", "flock", "-s", "gate", "true")
	u.AwaitRunning(200)
	for range 2 {
		u.Muster("run", "--array", "1-50", "--pin", "--mem", "64", "head", "-c", "100000", "/dev/zero")
		killServer(u)
		u.Muster("up")
	}
	open()
	u.Muster("wait", "long")
	for _, task := range u.Tasks("long") {
		u.Equal(task.Attempts, 1)
	}
}

func TestKillingEitherAgentProcessEndsItsTasksAndMovesThem(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"guardian", "agent"} {
		t.Run(victim, func(t *testing.T) {
			u := harness.New(t)
			// The lease must not be what moves them.
			u.Muster("up", "--lease", "1h")
			guardian := u.Agent("a", "--cpus", "2")
			u.Muster("submit", "--name", "moves", "--shell", "test $MUSTER_NODE = b && exit\n"+family)
			u.Muster("submit", "--name", "once", "--at-most-once", "sleep", "999")
			pids := u.AwaitLines("pids", 4)
			u.AwaitRunning(2)
			u.Agent("b")

			pid := guardian.PID()
			if victim == "agent" {
				pid = childOf(u, pid)
			}
			u.Check(syscall.Kill(pid, syscall.SIGKILL))
			u.Muster("wait", "moves")
			u.Equal(anyAlive(u, pids), false)
			u.Equal(u.Tasks("moves")[0].Attempts, 2)
			u.Start("muster", "wait", "once").Expect(1, "lost")
			u.Equal(u.Tasks("once")[0].Attempts, 1)
		})
	}
}

func TestASilentNodeLosesItsTasksAndItsLateResultIsFenced(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--lease", "3s")
	agent := childOf(u, u.Agent("a", "--cpus", "1").PID())
	open := u.Gate("gate")
	u.Muster("submit", "--shell",
		`test {attempt} = 2 || { flock -s gate true; echo late | tee log; exit 9; }; echo second`)
	u.AwaitRunning(1)
	u.Check(syscall.Kill(agent, syscall.SIGSTOP))
	u.Agent("b", "--cpus", "1")
	u.Muster("wait", "1")

	open()
	u.AwaitLines("log", 1)
	u.Check(syscall.Kill(agent, syscall.SIGCONT))
	u.Await("a to join anew", func() bool { return len(u.Nodes()) == 2 })
	task := u.Tasks("1")[0]
	u.Equal(task.State, client.Succeeded)
	u.Equal(task.Node, "b")
	u.Equal(task.Attempts, 2)
	u.Contains(task.Earlier[0].Reason, "silent")
	u.Equal(u.Muster("logs", "-f", "1"), "second\n")
}

func TestSignalsToRun(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		signal syscall.Signal
		code   int
		state  client.State
	}{
		{syscall.SIGINT, 1, client.Cancelled},
		{syscall.SIGTERM, 143, client.Waiting},
		{syscall.SIGKILL, -1, ""},
	} {
		t.Run(test.signal.String(), func(t *testing.T) {
			u := harness.New(t)
			run := []string{
				"muster", "run", "--name", "n", "--resume", "--array", "1-3", "--max-running", "1", "--grace", "100ms",
				"--shell", "if test {index} = 1 -o -e again; then echo {index} >>done; exit; fi\n" + family,
			}
			first := u.Start(run...)
			u.AwaitLines("pids", 4)
			first.Signal(test.signal)
			first.Expect(test.code)
			if test.state != "" {
				u.Equal(u.Processes(), map[int]string{})
				u.Equal(u.Tasks("n.2")[0].State, test.state)
			}
			u.AwaitNoProcesses()
			u.Equal(anyAlive(u, u.Lines("pids")), false)

			u.Write("again", "")
			u.Run(run...)
			u.Equal(u.Lines("done"), harness.Numbers(1, 3))
		})
	}
}

func TestAClosedPipeCancelsTheRun(t *testing.T) {
	u := harness.New(t)
	u.Equal(u.Run("sh", "-c", "muster run --array 1-1000000 echo x | head -n 1"), "x\n")
	u.Equal(harness.List[client.Job](u, "jobs")[0].State, client.Cancelled)
}

func TestRunsWithNoWorkspaceAreApartAndLeaveTheirHistory(t *testing.T) {
	u := harness.New(t).With("MUSTER_WORKSPACE=")
	open := u.Gate("gate")
	first := u.Start("muster", "run", "--shell", "echo >>started; flock -s gate echo first")
	u.AwaitLines("started", 1)
	second := u.Start("muster", "run", "--array", "1-1000", "--", "echo", "{index}")
	second.Expect(0, "workspace "+u.Path(".muster/runs"))
	u.Equal(harness.SortedLines(second.Stdout()), harness.Numbers(1, 1000))
	open()
	u.Equal(first.Expect(0).Stdout(), "first\n")
	u.Equal(u.Processes(), map[int]string{})
	u.Equal(u.Start("muster", "logs", "last.1000").Expect(0, "newest run").Stdout(), "1000\n")
}

func TestDownEndsARunWithItsOwnServer(t *testing.T) {
	u := harness.New(t)
	run := u.Start("muster", "run", "sleep", "999")
	u.AwaitRunning(1)
	u.Muster("down")
	run.Expect(125, "stopped")
}

func TestAnAgentUnderNohupOutlivesItsTerminal(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	agent := u.Start("nohup", "muster", "agent")
	agent.AwaitStderr("joined")
	u.Check(syscall.Kill(-agent.PID(), syscall.SIGHUP))
	u.Muster("run", "true")
	u.Equal(agent.Exited(), false)
}
