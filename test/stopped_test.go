package test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// trainer takes any signal as the order to save and exit with 0. Its second attempt finishes at once.
const trainer = `#!/bin/bash
echo "part $MUSTER_ATTEMPT"
((MUSTER_ATTEMPT > 1)) && exit
trap 'echo TERM >>signals; exit 0' TERM
trap 'echo USR1 >>signals; exit 0' USR1
sleep 999 &
echo $$ >>started
wait
`

// Each way stops the only node.
var waysToStop = map[string]func(u *harness.User, agent *harness.Command){
	"off": func(u *harness.User, _ *harness.Command) {
		u.Muster("off", "--all", "--type", "fast", "--wait")
	},
	"down":             func(u *harness.User, _ *harness.Command) { u.Muster("down") },
	"SIGTERM to agent": func(_ *harness.User, agent *harness.Command) { agent.Signal(syscall.SIGTERM) },
}

func TestAStoppedTaskHasNotSucceededAndGetsItsOwnSignalFirst(t *testing.T) {
	t.Parallel()
	for way, stop := range waysToStop {
		for name, kind := range map[string]struct {
			flags   []string
			signals []string
		}{
			"plain":       {nil, []string{"TERM"}},
			"signal":      {[]string{"--signal", "USR1@1h"}, []string{"USR1"}},
			"gang":        {[]string{"--ranks", "2"}, []string{"TERM", "TERM"}},
			"signal gang": {[]string{"--ranks", "2", "--signal", "USR1@1h"}, []string{"USR1", "USR1"}},
		} {
			t.Run(way+"/"+name, func(t *testing.T) {
				u := harness.New(t)
				u.Write("trainer", trainer)
				u.Muster("up")
				agent := u.Agent("a", "--cpus", "2")
				u.Muster(slices.Concat([]string{"submit"}, kind.flags, []string{"./trainer"})...)
				u.AwaitLines("started", len(kind.signals))
				u.AwaitRunning(1)
				stop(u, agent)
				agent.Wait()
				u.Equal(u.Lines("signals"), kind.signals)
				u.Await("the task to wait again", func() bool { return u.Tasks("1")[0].State != client.Running })
				u.Equal(u.Tasks("1")[0].State, client.Waiting)
			})
		}
	}
}

func TestATaskThatSIGTERMToRunStopsIsResumed(t *testing.T) {
	u := harness.New(t)
	u.Write("trainer", trainer)
	command := []string{"muster", "run", "--name", "n", "--resume", "--signal", "USR1@1h", "--stdout", "log", "./trainer"}
	run := u.Start(command...)
	u.AwaitLines("started", 1)
	run.Signal(syscall.SIGTERM)
	run.Expect(143)
	u.Equal(u.Read("signals"), "USR1\n")
	u.Equal(u.Tasks("n")[0].State, client.Waiting)
	u.Run(command...)
	u.Equal(u.Read("log"), "part 1\npart 2\n")
}

// Slurm sends SIGCONT to all of a job's processes, and then SIGTERM in no order.
func TestATaskThatExitsJustBeforeItsAgentIsSignalledHasNotSucceeded(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	guardian := u.Agent("a")
	agent := childOf(u, guardian.PID())
	// The agent looks at a task's handlers once that has run for a moment.
	const script = "trap 'echo TERM >>signals; exit 0' TERM; sleep 0.3; echo $$ >>started; sleep 999 & wait"
	u.Muster("submit", "bash", "-c", script)
	task := u.Number(u.AwaitLines("started", 1)[0])
	u.Check(syscall.Kill(agent, syscall.SIGCONT))
	u.Check(syscall.Kill(-task, syscall.SIGTERM))
	u.Await("the task's exit", func() bool { return !harness.Alive(task) })
	u.Check(syscall.Kill(agent, syscall.SIGTERM))
	guardian.Wait()
	u.Equal(u.Read("signals"), "TERM\n")
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
}

func TestATaskThatOutlastsThreePilotsFails(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "1", "--time", "3s")
	u.Start("muster", "run", "--retries", "5", "--shell", "trap 'exit 0' TERM; sleep 999 & wait").
		Expect(1, "outlasted", "--signal")
	u.Equal(u.Tasks("1")[0].State, client.Failed)
}
