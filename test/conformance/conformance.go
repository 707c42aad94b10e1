// Package conformance is what a pool must do on every batch system. Its tasks need only sh, and no shared file.
package conformance

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// System is a batch system, as one test's user sees it.
type System struct {
	*harness.User
	Name string
	// Native are arguments after -- that work.
	Native []string
	// Refused are arguments that the batch system refuses, with the message Refusal. Where there are none, a --setup
	// that fails takes their place.
	Refused []string
	Refusal string
	// Stuck are arguments that keep a pilot queued, for the reason Delay. A system with no queue has none.
	Stuck []string
	Delay string
	// Jobs counts what the batch system holds of the user's.
	Jobs func() int
	// Remove ends a pilot behind muster's back.
	Remove func(client.Pilot)
}

// Run calls prepare once for each case.
func Run(t *testing.T, prepare func(*testing.T) System) {
	for _, c := range []struct {
		name string
		run  func(System)
	}{
		{"JoinRunAndIdleExit", joinRunAndIdleExit},
		{"Off", off},
		{"RemovalFromOutside", removalFromOutside},
		{"FailingStart", failingStart},
		{"QueuedPilotIsWithdrawn", queuedPilotIsWithdrawn},
		{"ServerCrash", serverCrash},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := prepare(t)
			s.Muster("up", "--poll", "1s")
			c.run(s)
			s.Muster("down")
			s.awaitNoJobs()
			s.AwaitNoProcesses()
			files, err := os.ReadDir(s.Workspace + "/pilots")
			s.Check(err)
			for _, file := range files {
				if !strings.HasSuffix(file.Name(), ".log") {
					t.Errorf("%s is left in the workspace", file.Name())
				}
			}
		})
	}
}

// AddPool adds the pool p, whose pilots have two CPUs.
func (s System) AddPool(native []string, flags ...string) {
	s.T.Helper()
	add := []string{"pool", "add", "p", "--on", s.Name}
	size := []string{"--cpus", "2", "--mem", "512M", "--time", "20m", "--max-pilots", "1"}
	s.Muster(slices.Concat(add, size, flags, []string{"--"}, native)...)
}

func (s System) awaitNoJobs() {
	s.T.Helper()
	s.Await("the batch system to hold no job", func() bool { return s.Jobs() == 0 })
}

// startStubborn runs a task that, on its first attempt, lasts and leaves a child in a session of its own.
func (s System) startStubborn() {
	s.Muster("submit", "--shell", "test {attempt} = 2 || { setsid sleep 999 & echo started; wait $!; }")
	s.Await("the task to start", func() bool { return s.Muster("logs", "1") == "started\n" })
	s.Equal(s.Jobs(), 1)
}

func joinRunAndIdleExit(s System) {
	s.AddPool(s.Native, "--idle", "1s", "--setup", `export TOOL="it's set up"`, "--attr", "rack=7")
	s.Equal(s.Jobs(), 0)
	output := s.With("JOB_NAME=mine").
		Muster("run", "--array", "1-50", "--require", "rack == 7", "--shell", `echo {index}; echo "$TOOL $JOB_NAME"`)
	s.Equal(slices.Compact(harness.SortedLines(output)), append(harness.Numbers(1, 50), "it's set up mine"))
	s.awaitNoJobs()
	node := harness.List[client.Node](s.User, "nodes", "--all")[0]
	pilots := s.Pilots()
	last := pilots[len(pilots)-1]
	s.Equal(node.CPUs, 2.0)
	s.Equal(node.MemoryMiB, int64(512))
	s.Equal(node.Pool, "p")
	s.Equal(last.State, "ended")
	s.Equal(last.Reason, "idle for 1s")
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		s.Equal(node.GPUs, 0.0)
	}
	if minutes := node.Ends.Sub(*node.Joined).Minutes(); minutes < 18 || minutes > 20.1 {
		s.T.Errorf("a node of a pilot of 20 minutes had %.1f", minutes)
	}
}

func off(s System) {
	s.AddPool(s.Native)
	s.startStubborn()
	s.Muster("off", "--pool", "p", "--type", "fast", "--wait")
	s.awaitNoJobs()
	task := s.Tasks("1")[0]
	s.Equal(task.State, client.Waiting)
	s.Equal(task.Attempts, 1)
	s.Equal(s.Status().PilotsRunning, 0)
}

func removalFromOutside(s System) {
	s.AddPool(s.Native)
	s.startStubborn()
	node := s.Nodes()[0]
	s.Remove(s.Pilots()[*node.Pilot-1])
	s.Muster("wait", "1")
	s.Equal(s.Tasks("1")[0].Attempts, 2)
	s.Equal(s.Pilots()[*node.Pilot-1].State != "running", true)
}

func failingStart(s System) {
	if s.Refused == nil {
		s.AddPool(s.Native, "--setup", "false")
	} else {
		s.AddPool(s.Refused)
	}
	run := s.Start("muster", "run", "echo", "done")
	run.AwaitStderr(s.Refusal)
	s.Contains(s.Muster("pilots"), "failed")

	s.Muster(append([]string{"pool", "set", "p", "--setup", "echo no such module >&2; false", "--"}, s.Native...)...)
	run.AwaitStderr("no such module")
	s.Muster("pool", "set", "p", "--setup", "")
	s.Equal(run.Expect(0).Stdout(), "done\n")
}

func queuedPilotIsWithdrawn(s System) {
	if s.Stuck == nil {
		s.T.Log("this system has no queue: its pilots are running when they are turned off")
		s.AddPool(s.Native, "--min-pilots", "1")
	} else {
		s.AddPool(s.Stuck)
		s.Muster("submit", "true")
		s.Await("the reason", func() bool { return strings.Contains(s.Muster("why", "1"), s.Delay) })
		s.Equal(s.Pilots()[0].State, "queued")
	}
	s.Await("the job", func() bool { return s.Jobs() == 1 })
	s.Muster("off", "--pool", "p", "--wait")
	s.awaitNoJobs()
	s.Equal(len(s.Pilots()), 1)
	s.Equal(s.Pilots()[0].State, "ended")
}

func serverCrash(s System) {
	s.AddPool(s.Native)
	s.startStubborn()
	pilots := len(s.Pilots())
	s.Run("kill", "-9", strconv.Itoa(s.Status().PID))
	s.Muster("up", "--poll", "1s")
	s.Muster("run", "true")
	task := s.Tasks("1")[0]
	s.Equal(task.State, client.Running)
	s.Equal(task.Attempts, 1)
	s.Equal(len(s.Pilots()), pilots)
	s.Equal(s.Jobs(), 1)
}
