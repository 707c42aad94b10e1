package test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// tail keeps a whole line in memory.
const touch400MiB = "(head -c 400M /dev/zero; flock -s gate true) | tail >/dev/null"

func TestATaskThatOutgrowsItsMemoryFailsAlone(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{"by sampling": "1", "by cgroup where one is writable": ""} {
		t.Run(name, func(t *testing.T) {
			u := harness.New(t).With("MUSTER_NO_CGROUPS=" + setting)
			u.Muster("up", "--here", "--cpus", "2")
			open := u.Gate("gate")
			u.Muster("submit", "--name", "modest", "--mem", "100", "flock", "-s", "gate", "true")
			u.AwaitRunning(1)
			u.Start("muster", "run", "--mem", "100", "--shell", touch400MiB).Expect(137, "out of memory: limit 100 MiB, peak ")
			if peak := *u.Tasks("last")[0].PeakMemoryMiB; peak < 100 || peak > 450 {
				t.Errorf("the peak is %v MiB", peak)
			}
			open()
			u.Muster("wait", "modest")
		})
	}
}

func TestAttemptsRecordCPUTimeAndPeakMemory(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "--shell", "head -c 150M /dev/zero | tail | cksum")
	task := u.Tasks("last")[0]
	if peak := *task.PeakMemoryMiB; peak < 150 || peak > 200 {
		t.Errorf("the peak is %v MiB", peak)
	}
	if task.CPUSeconds <= 0 {
		t.Errorf("the CPU time is %v s", task.CPUSeconds)
	}
	// The agent's own size must not be taken for a small task's.
	u.Muster("run", "--array", "1-50", "true")
	for _, task := range u.Tasks("last") {
		if task.PeakMemoryMiB != nil && *task.PeakMemoryMiB > 5 {
			t.Errorf("true used %v MiB", *task.PeakMemoryMiB)
		}
	}
}

func TestTasksSeeOnlyTheirOwnGPUs(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.With("CUDA_VISIBLE_DEVICES=GPU-aa,MIG-b/1/0,7").Agent("a", "--cpus", "8")
	open := u.Gate("gate")
	const show = `echo "$MUSTER_JOB:$CUDA_VISIBLE_DEVICES" >>seen; flock -s gate true`
	u.Muster("submit", "--gpus", "2", "--shell", show)
	u.Muster("submit", "--gpus", "0.5", "--array", "1-3", "--shell", show)
	u.With("CUDA_VISIBLE_DEVICES=0").Muster("submit", "--shell", show)
	u.Equal(u.AwaitLines("seen", 4), []string{"1:GPU-aa,MIG-b/1/0", "2:7", "2:7", "3:"})
	u.Contains(u.Muster("why", "2.3"), "holds room on a")
	open()
	u.Muster("wait", "1", "2", "3")
}

func TestPinnedTasksGetDifferentCPUs(t *testing.T) {
	u := harness.New(t)
	width := min(2, runtime.NumCPU())
	u.Muster("up", "--here", "--cpus", "2")
	open := u.Gate("gate")
	u.Muster("submit", "--pin", "--array", "1-2", "--shell",
		"grep Cpus_allowed_list /proc/self/status | cut -f2 >>cpus; flock -s gate true")
	cpus := u.AwaitLines("cpus", 2)
	u.Equal(strings.ContainsAny(strings.Join(cpus, ""), "-,"), false)
	u.Equal(len(slices.Compact(cpus)), width)
	open()
	// The next task is not pinned, and a node offers only its affinity mask.
	u.Equal(u.Muster("run", "--env", "OMP_NUM_THREADS=", "nproc"), u.Run("nproc"))
	u.Start("taskset", "-c", cpus[0], "muster", "run", "--workspace", "other", "--cpus", "2", "true").
		Expect(2, "needs 2 CPUs, has 1")
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	for _, priority := range []string{"0", "-1", "5"} {
		u.Muster("submit", "--priority", priority, "--array", "1-2", "--shell", "echo {job} >>order")
	}
	u.Agent("a", "--cpus", "1")
	u.Muster("wait", "1", "2", "3")
	u.Equal(u.Read("order"), "3\n3\n1\n1\n2\n2\n")
}

func TestATaskGoesWhereThereIsTimeLeft(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("short", "--time", "10m")
	u.Start("muster", "submit", "--time", "1h", "true").Expect(0, "needs 1h of time left")
	u.Muster("run", "--time", "1h", "--min-time", "1m", "true")
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
	u.Agent("long", "--time", "2h")
	u.Muster("wait", "1")
	u.Equal(u.Tasks("1")[0].Node, "long")
}

func TestQueuedTasksAreTakenBackForAnIdleNode(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "1")
	open := u.Gate("gate")
	u.Muster("submit", "--array", "1-300", "--shell", "test {index} != 295 || flock -s gate true")
	u.Await("a task to queue behind the slow one", func() bool {
		return u.Tasks("1.295")[0].State == client.Running && strings.Contains(u.Muster("why", "1.296"), "queued on node a")
	})
	u.Agent("b", "--cpus", "1")
	u.Muster("wait", "1.296", "1.300")
	u.Equal(u.Tasks("1.296")[0].Node, "b")
	u.Equal(u.Tasks("1.296")[0].Attempts, 1)
	open()
	u.Muster("wait", "1")
}

func TestALocalPoolGrowsShrinksAndReportsItsFailures(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "1", "--max-pilots", "3", "--idle", "1s",
		"--setup", "echo no such module >&2; false")
	u.Equal(len(u.Pilots()), 0)
	open := u.Gate("gate")
	run := u.Start("muster", "run", "--array", "1-2", "flock", "-s", "gate", "true")
	run.AwaitStderr("no such module")
	u.Contains(u.Muster("why", "1"), "no such module")
	u.Contains(u.Muster("pilots"), "failed", "no such module")

	u.Muster("pool", "set", "p", "--setup", "")
	u.AwaitRunning(2)
	u.Equal(u.Status().PilotsRunning, 2)
	open()
	run.Expect(0)
	u.Await("the pilots to end", func() bool { return u.Status().PilotsRunning == 0 && len(u.Processes()) == 1 })

	u.Muster("pool", "pause", "p")
	u.Start("muster", "submit", "true").Expect(0, "pool p is paused")
	u.Muster("pool", "resume", "p")
	u.Muster("wait", "last")
	u.Muster("pool", "rm", "p")
	u.Await("the pilot to end", func() bool { return len(u.Processes()) == 1 })
}
