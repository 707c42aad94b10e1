package test

import (
	"encoding/json"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/test/harness"
)

func TestTasksRunOnThroughAServerCrash(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "4")
	openEarly, openLate := u.Gate("gate0"), u.Gate("gate1")
	run := u.Start("muster", "run", "--array", "0-3", "--shell",
		`echo {index} $$ >>started; flock -s gate$(({index} / 2)) true; echo {index} $$ | tee -a ended; exit {index}`)
	started := u.AwaitLines("started", 4)
	before := serverFile(u)
	killServer(u)
	run.AwaitStderr("the server does not answer")
	openEarly()
	u.AwaitLines("ended", 2)

	// Holding the old port makes sure that the next server has another.
	old, err := net.Listen("tcp", before.Local)
	if err == nil {
		defer func() { _ = old.Close() }()
	}
	u.Muster("up", "--here")
	u.AwaitRunning(2)
	openLate()
	u.Equal(harness.SortedLines(run.Expect(1).Stdout()), started)
	u.Equal(u.Lines("started"), started)
	u.Equal(len(harness.List[client.Node](u, "nodes", "--all")), 1)
	for index, task := range u.Tasks("1") {
		u.Equal(*task.ExitCode, index)
		u.Equal(task.Attempts, 1)
	}
}

func TestShortTasksRunOnceThroughRepeatedCrashes(t *testing.T) {
	const tasks = 3000
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "2")
	u.Agent("b", "--cpus", "2")
	run := u.Start("muster", "run", "--array", "1-3000", "--shell", "echo {index} >>marks; echo {index}")
	for crash := 1; crash <= 4; crash++ {
		u.AwaitLines("marks", crash*tasks/6)
		killServer(u)
		u.Muster("up")
	}
	u.Equal(harness.SortedLines(run.Expect(0).Stdout()), harness.Numbers(1, tasks))
	u.Equal(u.Lines("marks"), harness.Numbers(1, tasks))
}

func TestOutputIsSpooledWhileTheServerIsAway(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	open := u.Gate("gate")
	// The task writes about 30 MB, which is more than an agent holds in memory.
	u.Muster("submit", "--shell", "flock -s gate seq 4000000; echo >>ended")
	u.AwaitRunning(1)
	killServer(u)
	open()
	u.AwaitLines("ended", 1)
	u.Muster("up")
	u.Muster("wait", "1")
	u.Equal(u.Run("sh", "-c", "muster logs 1 | cksum"), u.Run("sh", "-c", "seq 4000000 | cksum"))
}

func TestCtrlCWithNoServerSaysThatTheJobGoesOn(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	run := u.Start("muster", "run", "sleep", "999")
	u.AwaitRunning(1)
	killServer(u)
	run.AwaitStderr("the server does not answer")
	run.Signal(syscall.SIGINT)
	run.Expect(125, "job 1 is not cancelled", "muster cancel 1")
}

func TestDownAfterACrashEndsTheAgents(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Muster("submit", "sleep", "999")
	u.AwaitRunning(1)
	killServer(u)
	u.Muster("down")
	u.AwaitNoProcesses()
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
}

func TestAStoppedServerThatWakesAfterItsSuccessorExits(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	old := u.Status().PID
	u.Check(syscall.Kill(old, syscall.SIGSTOP))
	u.Muster("up")
	u.Muster("submit", "true")
	u.Check(syscall.Kill(old, syscall.SIGCONT))
	u.Await("the old server to exit", func() bool { return !harness.Alive(old) })
	u.Contains(u.Read("ws/server.log"), "another server has taken over")
	status := u.Status()
	u.Equal(status.Running, true)
	u.Equal(status.Jobs, 1)
}

// silentAddress returns an address that takes connections, and never answers.
func silentAddress(u *harness.User) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	u.Check(err)
	u.T.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// refusingAddress returns an address that stays ours, and refuses connections: it is bound, and does not listen.
func refusingAddress(u *harness.User) string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	u.Check(err)
	u.T.Cleanup(func() { _ = unix.Close(fd) })
	u.Check(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	u.Check(err)
	return (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*unix.SockaddrInet4).Port}).String()
}

// advertise makes agents see the server as on another host, with these addresses.
func advertise(u *harness.User, addresses ...string) {
	data, err := json.Marshal(workspace.Server{Host: "elsewhere", Addresses: addresses})
	u.Check(err)
	u.Write("ws/server.json", string(data))
}

func TestAgentsTryEveryAddress(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	working := serverFile(u).Local
	refused := refusingAddress(u)
	silent := silentAddress(u)
	advertise(u, refused, silent)
	agent := u.Start("muster", "agent")
	agent.AwaitStderr("no address of the server answered")
	u.Contains(agent.Stderr(), refused+": connect: connection refused", silent+": no answer in time", "--advertise")

	advertise(u, refused, silent, working)
	agent.AwaitStderr("joined as node")
}

func TestAnAgentWaitsOutALaggingConnectionFile(t *testing.T) {
	u := harness.New(t)
	agent := u.Start("muster", "agent")
	agent.AwaitStderr("no server is up")
	u.Muster("run", "true")
	u.Write("ws/server.json", "")
	agent.AwaitStderr("server.json is incomplete")
	advertise(u, refusingAddress(u))
	agent.AwaitStderr("connection refused")
	u.Muster("up")
	u.Equal(u.Muster("run", "echo", "joined"), "joined\n")
}

func TestRacingStartsGiveOneServer(t *testing.T) {
	u := harness.New(t)
	var starts []*harness.Command
	for range 6 {
		starts = append(starts, u.Start("muster", "up"))
	}
	winners := 0
	for _, start := range starts {
		winners += strings.Count(start.Expect(0).Stderr(), "the server is up")
	}
	u.Equal(winners, 1)
}

func TestAClaimFromAnotherHostHoldsWhileItIsTouched(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "true")
	const claim = "ws/journal/000001.claim"
	u.Write(claim, `{"host": "login2", "pid": 77, "table": "another"}`)
	second := u.Start("muster", "up")
	u.Await("the refusal", func() bool {
		u.Check(os.Chtimes(u.Path(claim), time.Now(), time.Now()))
		return second.Exited()
	})
	second.Expect(2, "process 77 on login2")
	u.Muster("up")
}
