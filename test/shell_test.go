package test

import (
	"crypto/rand"
	"crypto/tls"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
	"github.com/muster-hpc/muster/test/harness"
)

func TestShellWithNoServerLeavesTheWorkspaceAlone(t *testing.T) {
	u := harness.New(t)
	u.Write("d/t.txt", "liver\n")
	u.With("OWN=stored").Muster("run", "--each", "d/t.txt", "--cwd", "d", "--env", "MODE={}", "--stdout", "out",
		"--time", "1m", "--", "echo", "result")
	const sums = "find ws -type f -exec cksum {} + | sort"
	before := u.Run("sh", "-c", sums)

	const variables = "echo $OWN $MODE $MUSTER_ITEM $MUSTER_INDEX $PWD $MUSTER_WORKSPACE"
	got := u.Muster("shell", "1", "--", "sh", "-c", variables)
	u.Equal(got, "stored liver liver 0 "+u.Path("d")+" "+u.Workspace+"\n")
	u.Start("muster", "shell", "1", "--", "sh", "-c", "echo oops >&2; exit 7").Expect(7, "oops")
	u.Start("muster", "shell", "1", "--", "no-such-program").Expect(127, "not on the node's PATH")
	u.Equal(u.Run("sh", "-c", "echo 'echo $MODE' | muster shell 1"), "liver\n")

	data := make([]byte, 8<<20)
	_, _ = rand.Read(data)
	u.Write("data", string(data))
	u.Run("sh", "-c", "muster shell 1 -- tee /dev/stderr <data >copy 2>copy2 && cmp data copy && cmp data copy2")
	u.Run("sh", "-c", "muster shell 1 -- yes </dev/zero | head -n 1")

	u.Equal(u.Read("d/out"), "result\n")
	u.Equal(u.Run("sh", "-c", sums), before)
}

func TestShellGoesBesideItsTaskOrWaitsForRoom(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.With("CUDA_VISIBLE_DEVICES=4,5").Agent("n1", "--cpus", "1", "--gpus", "2")
	u.Muster("run", "true")
	open := u.Gate("gate")
	u.Muster("submit", "--gpus", "1", "--", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Equal(u.Muster("shell", "2", "--", "printenv", "CUDA_VISIBLE_DEVICES"), "4\n")

	beside := u.Start("muster", "shell", "2", "--", "sh", "-c", "echo up >&2; sleep 1000")
	beside.AwaitStderr("up")
	impatient := u.Start("muster", "shell", "1", "--", "touch", "never")
	impatient.AwaitStderr("the shell waits")
	impatient.Signal(syscall.SIGINT)
	impatient.Expect(130)
	openSecond := u.Gate("second")
	apart := u.Start("muster", "shell", "1", "--", "sh", "-c", "echo up >&2; flock -s second true")
	apart.AwaitStderr("the shell waits: it needs 1 CPU")
	open()
	beside.Expect(125, "as its task has")
	apart.AwaitStderr("up\n")

	// It is no job, and yet has the node's only CPU.
	u.Muster("wait")
	u.Equal(u.Muster("submit", "true"), "3\n")
	u.Contains(u.Muster("why", "3"), "waiting")
	u.Equal(u.Nodes()[0].State, "busy")
	openSecond()
	apart.Expect(0)
	u.Muster("wait", "3")
	u.Equal(len(harness.List[client.Job](u, "jobs")), 3)
	if _, err := os.Stat(u.Path("never")); err == nil {
		t.Error("a shell has started after its client had gone")
	}
}

func TestShellEndsWithItsClientOrItsServer(t *testing.T) {
	u, _ := withNodes(t, "n1")
	u.Muster("run", "true")
	// It takes none of its endless input, and has a child that hides and ignores signals.
	const stubborn = `trap "" TERM HUP; setsid sleep 1000 & echo $! >>$0; echo $$ >>$0; sleep 1000`
	start := func(file string) *harness.Command {
		return u.Start("sh", "-c", `exec muster shell 1 -- sh -c "$0" $1 </dev/zero`, stubborn, file)
	}
	first := start("first")
	pids := u.AwaitLines("first", 2)
	first.Signal(syscall.SIGKILL)
	u.Await("the first shell to end", func() bool { return !anyAlive(u, pids) })

	second := start("second")
	pids = u.AwaitLines("second", 2)
	killServer(u)
	second.Expect(125, "connection to the server was lost")
	u.Await("the second shell to end", func() bool { return !anyAlive(u, pids) })
	u.Muster("up")
	u.Muster("run", "true")
}

func TestShellHasItsTasksInputsAndSendsNothingBack(t *testing.T) {
	u, _ := withNodes(t, "n1")
	u.Write("in", "input\n")
	u.Muster("run", "--stage-in", "in", "--stage-out", "made", "--shell", "echo task > made")
	u.Equal(u.Muster("shell", "1", "--", "sh", "-c", "cat *; echo shell > made"), "input\n")
	u.Equal(u.Read("made"), "task\n")
}

func TestAPoolGrowsForAShell(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "true")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "1")
	u.Equal(u.Muster("shell", "1", "--", "echo", "hello"), "hello\n")
}

func TestShellIsARealTerminal(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "--env", "MODE=fast", "true")
	command := exec.Command("env", slices.Concat([]string{"-i", "TERM=vt100"}, u.Env, []string{"muster", "shell", "1"})...)
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 30, Cols: 100})
	u.Check(err)
	defer func() { _ = command.Process.Kill() }()

	var mutex sync.Mutex
	var screen strings.Builder
	go func() {
		buffer := make([]byte, 4096)
		for n, err := 0, error(nil); err == nil; n, err = terminal.Read(buffer) {
			mutex.Lock()
			screen.Write(buffer[:n])
			mutex.Unlock()
		}
	}()
	typeAndSee := func(keys, wanted string) {
		t.Helper()
		_, err := terminal.WriteString(keys)
		u.Check(err)
		u.Await(wanted, func() bool {
			mutex.Lock()
			defer mutex.Unlock()
			return strings.Contains(screen.String(), wanted)
		})
	}
	typeAndSee("", "[muster 1.0] $ ")
	typeAndSee("echo $MODE $TERM $(stty size)\r", "fast vt100 30 100")
	u.Check(pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 90}))
	typeAndSee("until stty size | grep 40; do sleep 0.05; done\r", "40 90")
	typeAndSee("sh -c 'echo $MODE asleep; exec sleep 1000'\r", "fast asleep")
	typeAndSee("\x03", "^C")
	typeAndSee("echo code $?\r", "code 130")
	typeAndSee("sleep 1000 & exit 5\r", "")
	_ = command.Wait()
	u.Equal(command.ProcessState.ExitCode(), 5)
}

func TestShellKeepsItsInputInAContainer(t *testing.T) {
	u := harness.New(t)
	u.Write("bin/podman", "#!/bin/sh\necho \"$*\"\n")
	u.With("MUSTER_CONTAINER_RUNTIME=podman").Muster("run", "--image", "tools:1", "--", "align")
	u.NotContains(u.Muster("logs", "1"), "--interactive")
	u.Contains(u.Muster("shell", "1", "--", "ls", "-l"), "--interactive", "tools:1 ls -l\n")
}

func TestOnlyTheOwnerGetsAShell(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	dir := workspace.Dir(u.Workspace)
	owner, err := wire.ReadCredentials(dir.Key())
	u.Check(err)
	ticket, err := workspace.ReadTicket(dir.Ticket(1))
	u.Check(err)
	pilot, err := wire.ParseCredentials(ticket.Credentials)
	u.Check(err)
	command := [][]byte{[]byte("true")}
	shell := &pb.Shell{
		Template: &pb.Template{Command: command, Needs: &pb.Resources{MilliCpus: 1}},
		Command:  command, Directory: []byte(u.Home),
	}
	isAnswered := func(config *tls.Config) bool {
		conn, err := wire.Dial(t.Context(), serverFile(u).Reachable(), config)
		u.Check(err)
		defer func() { _ = conn.Close() }()
		u.Check(wire.Send(conn, &pb.ChannelHello{OpenShell: shell}))
		return wire.Receive(conn, &pb.ShellFrame{}, u.Timeout) == nil
	}
	u.Equal(isAnswered(owner.TLS(wire.ChannelProtocol)), true)
	u.Equal(isAnswered(pilot.TLS(wire.ChannelProtocol)), false)
}
