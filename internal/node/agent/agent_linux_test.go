package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// newTestAgent has joined as a node with two CPUs, and knows job 1, whose folder is a temporary one. It has no server
// and no supervisor.
func newTestAgent(t *testing.T) *agent {
	a := newAgent(&Config{})
	a.log = slog.New(slog.DiscardHandler)
	a.share = host.Share{Resources: resource.Amount{MilliCPUs: 2000}, GPUVariable: "CUDA_VISIBLE_DEVICES"}
	a.queue = a.newQueue()
	a.handleWelcome(&pb.Welcome{Node: 1, Name: "n1", Heartbeat: int64(time.Hour)}, route{})
	a.handleOrder(&pb.Order{Kind: &pb.Order_Context{Context: &pb.JobContext{
		Job:         1,
		Directory:   []byte(t.TempDir()),
		Environment: text.Bytes([]string{"PATH=" + os.Getenv("PATH")}),
	}}})
	a.pending = pendingReport{}
	return a
}

// addAttempt adds task 1.0 as if it had just started. It has no process, and holds no room.
func (a *agent) addAttempt(template *pb.Template) *attempt {
	at := &attempt{agent: a, job: a.jobs[1], template: template}
	at.begin()
	return at
}

// assign queues tasks of job 1 that need a CPU each. Their indices are their slots.
func (a *agent) assign(firstSlot, count uint32, words ...string) {
	a.handleOrder(&pb.Order{Kind: &pb.Order_Assign{Assign: &pb.Assignment{
		Job:      1,
		Template: &pb.Template{Command: text.Bytes(words), Needs: &pb.Resources{MilliCpus: 1000}},
		Runs:     []*pb.TaskRun{{Slot: firstSlot, Count: count, Index: int64(firstSlot), Step: 1, Attempt: 1}},
	}}})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// A fakeServer is the far end of an agent's outbox.
type fakeServer struct {
	t    *testing.T
	conn net.Conn
	// What the reports have said of each slot.
	results  map[uint32]*pb.Result
	output   map[uint32]string
	started  ranges.Set
	returned ranges.Set
	left     bool
}

func connect(t *testing.T, o *outbox, heartbeat time.Duration) (_ *fakeServer, disconnect func()) {
	near, far := net.Pipe()
	disconnect = sync.OnceFunc(o.sendTo(near, heartbeat))
	t.Cleanup(disconnect)
	return &fakeServer{t: t, conn: far, results: map[uint32]*pb.Result{}, output: map[uint32]string{}}, disconnect
}

func (s *fakeServer) receive() *pb.Report {
	s.t.Helper()
	report := &pb.Report{}
	check(s.t, wire.Receive(s.conn, report, 20*time.Second))
	for _, start := range report.Started {
		s.started.Add(ranges.One(start.Slot))
	}
	for _, chunk := range report.Output {
		s.output[chunk.Slot] += string(chunk.Data)
	}
	for _, result := range report.Results {
		s.results[result.Slot] = result
	}
	for _, span := range ranges.TasksFrom(report.Returned...)[1] {
		s.returned.Add(span)
	}
	s.left = report.Left
	return report
}

// runLoop runs the agent's loop, with real processes, until the test ends. Its supervisor reaps every child of the test
// binary, so no test of this package may run in parallel with another.
func runLoop(t *testing.T, a *agent) *fakeServer {
	server, _ := connect(t, a.outbox, time.Hour)
	ready := make(chan struct{})
	ended := make(chan error)
	go func() {
		ended <- proc.Supervise(proc.Options{NoCgroups: true, Log: a.log}, func(supervisor *proc.Supervisor) error {
			a.supervisor = supervisor
			a.inbox.wake = supervisor.Wake
			close(ready)
			return supervisor.Loop(a.loop)
		})
	}()
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	t.Cleanup(func() {
		a.inbox.post(func() {
			a.noServerSince = time.Now()
			a.leave("the test has ended", 0)
		})
		check(t, <-ended)
	})
	return server
}

func TestAssignedTasksRunAndAreReported(t *testing.T) {
	a := newTestAgent(t)
	a.assign(0, 5, "sh", "-c", `echo "$MUSTER_INDEX on $MUSTER_NODE"; exit $MUSTER_INDEX`)
	a.assign(5, 1, "no-such-program")
	server := runLoop(t, a)
	for len(server.results) < 6 {
		server.receive()
	}
	for slot := range uint32(5) {
		expect(t, "output", server.output[slot], fmt.Sprintf("%d on n1\n", slot))
		expect(t, "outcome", server.results[slot].Outcome, pb.Outcome_OUTCOME_EXITED)
		expect(t, "exit code", server.results[slot].ExitCode, int32(slot))
	}
	missing := server.results[5]
	expect(t, "outcome", missing.Outcome, pb.Outcome_OUTCOME_NOT_STARTED)
	expect(t, "exit code", missing.ExitCode, 127)
	expect(t, "detail", missing.Detail, `"no-such-program" is not on the node's PATH`)
}

func TestCancellingAndLeaving(t *testing.T) {
	a := newTestAgent(t)
	a.assign(0, 5, "sleep", "60")
	server := runLoop(t, a)
	for server.started.Len() < 2 {
		server.receive()
	}

	// Task 0 runs and task 2 is queued, so task 3 gets the room.
	cancelled := ranges.Set{ranges.One(0), ranges.One(2)}.Of(1)
	a.inbox.post(func() { a.handleOrder(&pb.Order{Kind: &pb.Order_Cancel{Cancel: cancelled}}) })
	for !server.started.Contains(3) {
		server.receive()
	}
	expect(t, "outcome of the cancelled task", server.results[0].GetOutcome(), pb.Outcome_OUTCOME_CANCELLED)
	expect(t, "returned", fmt.Sprint(slices.Collect(server.returned.All())), "[2]")

	a.inbox.post(func() { a.handleOrder(&pb.Order{Kind: &pb.Order_Stop{Stop: "it is idle"}}) })
	for !server.left {
		server.receive()
	}
	for _, slot := range []uint32{1, 3} {
		expect(t, "outcome", server.results[slot].GetOutcome(), pb.Outcome_OUTCOME_EVICTED)
		expect(t, "detail", server.results[slot].GetDetail(), "it is idle")
	}
	expect(t, "returned", fmt.Sprint(slices.Collect(server.returned.All())), "[2 4]")
}

func TestAFailureReturnsTheQueuedTasksOfAJobThatLimitsFailures(t *testing.T) {
	a := newTestAgent(t)
	a.jobs[1].limitsFailures = true
	a.assign(0, 4, "no-such-program")
	server := runLoop(t, a)
	for len(server.results)+server.returned.Len() < 4 {
		server.receive()
	}
	// The node has room for two at a time.
	expect(t, "returned", fmt.Sprint(slices.Collect(server.returned.All())), "[2 3]")
}

func TestTheLogIsSentences(t *testing.T) {
	var out strings.Builder
	log := newLogger(&out, "n1")
	log.Debug("hidden")
	log.Info("leaving", "reason", "its time is up")
	log.Warn("waiting for the server", "error", errors.New("no route"))
	const want = "muster agent n1: leaving: its time is up\nmuster agent n1: waiting for the server: no route\n"
	expect(t, "log", out.String(), want)
}
