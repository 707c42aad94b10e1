package test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/test/harness"
)

func TestManyTasksMakeFewFiles(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "1")
	u.Agent("b", "--cpus", "1")
	u.Equal(harness.SortedLines(u.Muster("run", "--array", "1-5000", "echo", "{index}")), harness.Numbers(1, 5000))
	if files := countFiles(u); files >= 20 {
		t.Fatalf("the workspace has %d files", files)
	}
	u.Equal(u.Muster("logs", "1.4321"), "4321\n")
}

func TestOutputComesBackByteForByte(t *testing.T) {
	u := harness.New(t)
	u.Run("sh", "-c", "head -c 20000000 /dev/urandom >data")
	u.Run("sh", "-c", "muster run cat data | cmp - data")
	u.Run("sh", "-c", "muster logs last | cmp - data")
}

func TestBytesThatAreNotUTF8ReachTasks(t *testing.T) {
	u := harness.New(t).With("ODD=\xfe")
	u.Write("d\xff/items", "caf\xe9\n")
	const script = `printf '%s' {} "$ODD" "${PWD##*/}" ` + "\xfd"
	u.Equal(u.Muster("run", "--each", "d\xff/items", "--cwd", "d\xff", "--shell", script), "caf\xe9\xfed\xff\xfd")
	u.Start("muster", "run", "no\xffsuch").Expect(127, "not on the node's PATH")
	u.Contains(u.Muster("jobs"), "no\uFFFDsuch")
}

func TestLinesOfDifferentTasksAreNeverMixed(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "4")
	const script = "for i in 1 2 3; do head -c 300000 /dev/zero | tr '\\0' {index}; echo; done"
	out := u.Muster("run", "--array", "1-4", "--shell", script)
	lines := harness.SortedLines(out)
	u.Equal(len(lines), 12)
	for i, line := range lines {
		u.Equal(line == strings.Repeat(fmt.Sprint(i/3+1), 300_000), true)
	}
}

// A limit on the size of files stands in for a full disk; the lab tests fill a real one.
func TestAFullDiskIsReportedAndLosesNothing(t *testing.T) {
	u := harness.New(t)
	u.Start("sh", "-c", "ulimit -f 200; muster run --workspace small seq 1000000").
		Expect(125, "the workspace cannot be written", "file too large")

	u.Muster("up", "--here")
	lift := limitFiles(u, 100_000)
	run := u.Start("muster", "run", "seq", "1000000")
	run.AwaitStderr("the workspace cannot be written")
	u.Contains(u.Muster("status"), "file too large")
	u.Start("muster", "submit", "true").Expect(125, "file too large")

	lift()
	u.Equal(run.Expect(0).Stdout() == u.Run("seq", "1000000"), true)
	u.Equal(u.Status().Jobs, 1)
}

func TestAJobThatFillsTheDiskCanBeCancelledAndForgotten(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	limitFiles(u, 20<<20)
	u.Muster("submit", "--array", "1-2", "yes")
	u.Await("the hold", func() bool { return strings.Contains(u.Muster("status"), "work is on hold") })
	u.Muster("cancel", "1")
	u.Start("muster", "forget", "1").Expect(0, "forgot 1 job")
	u.Muster("down")
}

func TestAJobThatWasCancelledBeforeItFilledTheDiskCanBeForgotten(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	limitFiles(u, 1<<20)
	u.Muster("submit", "--grace", "1h", "--shell", "trap 'seq 2000000' TERM; echo >started; sleep 999 & wait")
	u.AwaitLines("started", 1)
	u.Muster("cancel", "1")
	u.Start("muster", "forget", "1").Expect(0, "forgot 1 job")
}

func TestProgressIsShownOnlyOnATerminal(t *testing.T) {
	u := harness.New(t)
	open := u.Gate("gate")
	const command = "muster run --array 1-40 --cpus 0.1 --max-running 2 " +
		"--shell 'test {index} -lt 40 || flock -s gate true'"
	onTerminal := u.Start("script", "-qec", command, "/dev/null")
	u.Await("progress", func() bool { return strings.Contains(onTerminal.Stdout(), "39/40, 1 running, ") })
	open()
	onTerminal.Expect(0)
	u.Equal(strings.ContainsAny(u.Start("sh", "-c", command).Expect(0, "40 succeeded").Stderr(), "\r\x1b"), false)
}

func TestASubmitThatMeetsAFullDiskIsTakenOnce(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("submit", "true")
	lift := limitFiles(u, 1)
	submit := u.Start("muster", "submit", "true")
	u.Await("the failed write", func() bool { return len(u.Status().Warnings) > 0 })
	lift()
	u.Equal(submit.Expect(0).Stdout(), "2\n")
	u.Equal(u.Status().Jobs, 2)
}

// limitFiles limits the size of the files that the running server writes.
func limitFiles(u *harness.User, bytes uint64) (lift func()) {
	pid := u.Status().PID
	var before unix.Rlimit
	u.Check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before))
	u.Check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: before.Max}, nil))
	return func() { u.Check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil)) }
}
