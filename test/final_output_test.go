package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

const failsAtFirst = "echo {index} of attempt {attempt}; echo {index} of attempt {attempt} >&2; test {attempt} = 2"

// finalRows are the lines that the second attempts of failsAtFirst print, sorted.
func finalRows(first, last int) (rows []string) {
	for _, index := range harness.Numbers(first, last) {
		rows = append(rows, index+" of attempt 2")
	}
	slices.Sort(rows)
	return rows
}

func TestOnlyFinalAttemptsArePrintedAndCollected(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	run := func(flags ...string) []string {
		words := slices.Concat([]string{"run", "--array", "1-30", "--retries", "1"}, flags, []string{"--shell", failsAtFirst})
		return harness.SortedLines(u.Muster(words...))
	}
	u.Equal(run(), finalRows(1, 30))
	u.Equal(len(run("--live")), 60)
	for range 2 {
		run("--stdout", "out", "--stderr", "err")
		u.Equal(u.Lines("out"), finalRows(1, 30))
		u.Equal(u.Lines("err"), finalRows(1, 30))
	}
	lone := u.Start("muster", "run", "--retries", "1", "--shell", failsAtFirst).Expect(0, "attempt 2 has started")
	u.Equal(lone.Stdout(), "0 of attempt 1\n0 of attempt 2\n")
}

func TestATasksOutputStaysInOnePiece(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "2")
	// Each writes its second line only after the other has written its first.
	const script = "echo {index}; touch $MUSTER_JOB.{index}; " +
		"until test -e $MUSTER_JOB.$((1-{index})); do sleep 0.01; done; printf {index}"
	printed := u.Muster("run", "--array", "0-1", "--shell", script)
	u.Muster("run", "--array", "0-1", "--stdout", "out", "--shell", script)
	for _, got := range []string{printed, u.Read("out")} {
		if got != "0\n01\n1" && got != "1\n10\n0" {
			t.Fatalf("the output is %q", got)
		}
	}
	u.Equal(u.Muster("run", "--array", "1-3", "--keep-order", "printf", "{index}"), "123")
	u.Equal(u.Muster("run", "--array", "1-2", "--ranks", "2", "--shell", "test {rank} = 1 || printf a"), "aa")
}

func TestAResumedJobsOutputIsWhole(t *testing.T) {
	u := harness.New(t)
	const script = "echo {index}; test {index} != 2 -o -e mended"
	printed := []string{"muster", "run", "--name", "printed", "--resume", "--array", "1-3", "--shell", script}
	collected := []string{
		"muster", "run", "--name", "collected", "--resume", "--array", "1-3", "--stdout", "out", "--shell", script,
	}
	u.Start(printed...).Expect(1)
	u.Start(collected...).Expect(1)
	u.Write("mended", "")
	u.Equal(harness.SortedLines(u.Run(printed...)), harness.Numbers(1, 3))
	u.Run(collected...)
	u.Equal(u.Lines("out"), harness.Numbers(1, 3))
}

func TestASharedFileIsExactThroughServerCrashes(t *testing.T) {
	const tasks = 1500
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "2")
	u.Agent("b", "--cpus", "2")
	u.Muster("submit", "--array", fmt.Sprint("1-", tasks), "--stdout", "out", "echo", "{index}")
	u.Muster("submit", "--after", "1", "cp", "out", "seen")
	for _, lines := range []int{100, 500, 900} {
		u.AwaitLines("out", lines)
		killServer(u)
		// This is what a write leaves that the crash has cut short.
		u.Run("sh", "-c", "printf 12 >>out")
		u.Muster("up")
	}
	u.Muster("wait", "2")
	u.Equal(u.Lines("seen"), harness.Numbers(1, tasks))
}

func TestOneFileUnderTwoNamesHasBothStreams(t *testing.T) {
	u := harness.New(t)
	u.Run("sh", "-c", "mkdir real; ln -s real link")
	for tasks, want := range map[string][]string{"1": {"e1", "o1"}, "1-2": {"e1", "e2", "o1", "o2"}} {
		u.Muster("run", "--array", tasks, "--stdout", "real/log", "--stderr", "link/log",
			"--shell", "echo o{index}; echo e{index} >&2")
		u.Equal(u.Lines("real/log"), want)
	}
}

func TestTwoJobsCannotWriteOneFileAtOnce(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("submit", "--array", "1-2", "--stdout", "out", "true")
	u.Start("muster", "submit", "--stdout", "out", "true").Expect(2, "job 1 has not finished")
	u.Write("file", "")
	u.Start("muster", "submit", "--array", "1-2", "--stdout", "file/out", "true").Expect(2, "not a directory")
}

func TestAGangsFileGrowsWhileItRunsAndEndsWithItsFinalAttempt(t *testing.T) {
	u, _ := withNodes(t, "a", "b")
	open := u.Gate("gate")
	u.Muster("submit", "--nodes", "2", "--retries", "1", "--stdout", "out", "--shell",
		"echo {rank} of attempt {attempt}; flock -s gate true; test {attempt} = 2")
	u.Equal(u.AwaitLines("out", 2), []string{"0 of attempt 1", "1 of attempt 1"})
	open()
	u.Muster("wait", "1")
	u.Equal(u.Lines("out"), finalRows(0, 1))
}

func TestAnAttemptOnASilentNodeCannotWriteIntoItsSuccessorsFile(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--lease", "3s")
	agent := childOf(u, u.Agent("a", "--cpus", "1").PID())
	open := u.Gate("gate")
	u.Muster("submit", "--stdout", "out", "--shell",
		`echo {attempt}; test {attempt} = 2 || { flock -s gate echo late; echo >>wrote; }`)
	u.AwaitLines("out", 1)
	u.AwaitRunning(1)
	u.Check(syscall.Kill(agent, syscall.SIGSTOP))
	u.Agent("b", "--cpus", "1")
	u.Muster("wait", "1")
	open()
	u.AwaitLines("wrote", 1)
	u.Check(syscall.Kill(agent, syscall.SIGCONT))
	u.Equal(u.Read("out"), "2\n")
}

func TestAContinuationKeepsWhatItWroteBefore(t *testing.T) {
	u := harness.New(t)
	u.Write("trainer", trainer)
	u.Muster("up")
	u.Agent("a", "--cpus", "6")
	job := []string{"--array", "1-2", "--signal", "USR1@1h", "./trainer"}
	u.Muster(append([]string{"submit", "--name", "own", "--stdout", "own{index}"}, job...)...)
	u.Muster(append([]string{"submit", "--name", "shared", "--stdout", "shared"}, job...)...)
	run := u.Start(append([]string{"muster", "run"}, job...)...)
	u.AwaitLines("started", 6)
	u.Muster("off", "a", "--wait", "--grace", "1m")
	u.Agent("b")
	u.Muster("wait", "own", "shared")
	both := strings.Repeat("part 1\npart 2\n", 2)
	u.Equal(u.Read("own1")+u.Read("own2"), both)
	u.Equal(u.Read("shared"), both)
	u.Equal(run.Expect(0).Stdout(), both)
}
