package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// procNumber reads a number from one of a process's files in /proc.
func procNumber(u *harness.User, pid int, file, name string) int {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	u.Check(err)
	return u.Number(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(data)[1]))
}

func TestASharedInputCrossesOnceForEachNode(t *testing.T) {
	const size = 8 << 20
	u := harness.New(t)
	u.Write("reference", strings.Repeat("a", size))
	u.Muster("up")
	u.Agent("a", "--cpus", "3")
	u.Agent("b", "--cpus", "3")
	server := u.Status().PID
	copiesSent := func(want string) int {
		before := procNumber(u, server, "io", "wchar")
		out := u.Muster("run", "--array", "1-18", "--stage-in", "reference",
			"--shell", "tail -c 1 reference; echo; echo spoilt >>reference; rm reference")
		u.Equal(out, strings.Repeat(want+"\n", 18))
		return (procNumber(u, server, "io", "wchar") - before) / size
	}
	u.Equal(copiesSent("a"), 2)
	u.Equal(copiesSent("a"), 0)

	// The file changes and keeps its size and time, as rsync -t or cp -p would leave it.
	old, err := os.Stat(u.Path("reference"))
	u.Check(err)
	u.Check(os.WriteFile(u.Path("reference"), []byte(strings.Repeat("b", size)), 0))
	u.Check(os.Chtimes(u.Path("reference"), old.ModTime(), old.ModTime()))
	u.Equal(copiesSent("b"), 2)
}

func TestALargeFileStreams(t *testing.T) {
	u := harness.New(t)
	u.Run("truncate", "-s", "300M", "large")
	u.Muster("up", "--here")
	u.Muster("run", "--stage-in", "large", "--stage-out", "large:back", "true")
	u.Run("cmp", "large", "back")
	if peak := procNumber(u, u.Status().PID, "status", "VmHWM") >> 10; peak > 200 {
		t.Errorf("the server took %d MiB", peak)
	}
}

func TestOutputsWaitForAServerThatHasCrashed(t *testing.T) {
	t.Parallel()
	for _, shape := range [][]string{{"--array", "0-1"}, {"--ranks", "2"}} {
		t.Run(shape[0], func(t *testing.T) {
			u := harness.New(t)
			u.Check(os.Mkdir(u.Path("tmp"), 0o700))
			u.Muster("up")
			u.With("TMPDIR=" + u.Path("tmp")).Agent("a")
			open := u.Gate("gate")
			const script = `echo >>~/started; flock -s ~/gate true; ` +
				`mkdir -p out; echo made >out/$((MUSTER_INDEX + MUSTER_RANK + 0)); echo >>~/ended`
			u.Muster("submit", shape[0], shape[1], "--cpus", "0.5", "--stage-out", "out/", "--shell", script)
			u.AwaitLines("started", 2)
			killServer(u)
			open()
			u.AwaitLines("ended", 2)
			u.Muster("up")
			u.Muster("wait", "1")
			u.Equal(u.Read("out/0"), "made\n")
			u.Equal(u.Read("out/1"), "made\n")
			u.Equal(u.Read("started"), "\n\n")
			u.Await("the sandboxes to be removed", func() bool {
				left, _ := filepath.Glob(u.Path("tmp/*/*"))
				return len(left) == 0
			})
		})
	}
}

func TestANodeThatWasGivenUpStagesNothingOut(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--lease", "2s")
	slow := u.Agent("slow")
	open := u.Gate("gate")
	u.Muster("submit", "--stage-out", "result", "--shell",
		`echo $MUSTER_NODE >result; echo $PPID >>~/agents; test {attempt} = 2 || flock -s ~/gate true`)
	agent := u.Number(u.AwaitLines("agents", 1)[0])
	u.Check(syscall.Kill(agent, syscall.SIGSTOP))
	open()
	u.Agent("other")
	u.Muster("wait", "1")
	u.Check(syscall.Kill(agent, syscall.SIGCONT))
	slow.AwaitStderr("joining anew")
	u.Await("it to join again", func() bool { return len(u.Nodes()) == 2 })
	u.Equal(u.Read("result"), "other\n")
}

func TestCancellingEndsATransferAndLeavesNoPartOfIt(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Muster("submit", "--stage-out", "endless", "truncate", "-s", "8G", "endless")
	drafts := func() []string {
		found, _ := filepath.Glob(u.Path(".muster-staging-*"))
		return found
	}
	u.Await("the transfer", func() bool { return len(drafts()) > 0 })
	u.Muster("cancel", "1")
	u.Start("muster", "wait", "1").Expect(1)
	u.Await("the draft to be removed", func() bool { return len(drafts()) == 0 })
	u.Start("test", "-e", "endless").Expect(1)
	u.Equal(u.Tasks("1")[0].State, client.Cancelled)
}
