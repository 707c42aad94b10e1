package server

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// silenceTime is how long a test listens for an answer that must not come.
const silenceTime = 100 * time.Millisecond

func TestARequestIsAnsweredOnlyAfterItIsStored(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	resume := f.pauseCommits()
	answered := make(chan error, 1)
	go func() {
		_, err := f.client.Submit(t.Context(), f.submitRequest(newTask()))
		answered <- err
	}()
	f.await("the job to be decided", func() bool { return f.status().Jobs == 1 })

	// A reader must not hear of the job either, as a crash would undo it.
	ctx, cancel := context.WithTimeout(t.Context(), silenceTime)
	defer cancel()
	if jobs, err := f.client.ListJobs(ctx, &pb.ListJobsRequest{}); err == nil {
		t.Errorf("a reader was shown what is not stored: %v", jobs)
	}
	if len(answered) > 0 {
		t.Fatalf("the request was answered before it was stored, with %v", <-answered)
	}

	resume()
	f.check(<-answered)
	if jobs := f.stored().Jobs(); len(jobs) != 1 {
		t.Errorf("the journal has %d jobs", len(jobs))
	}
}

func TestAReportIsAcknowledgedOnlyAfterItIsStored(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	agent := f.startTask(newTask())
	agent.awaitAcknowledged(1)
	resume := f.pauseCommits()
	agent.send(outputReport("hello\n"))
	f.await("the report to be applied", func() bool { return f.status().Tasks.Running == 1 })

	orders := &pb.Orders{}
	err := wire.Receive(agent.conn, orders, silenceTime)
	if err == nil && orders.Acknowledged == 2 {
		t.Fatal("the report was acknowledged before it was stored")
	}

	resume()
	agent.awaitAcknowledged(2)
	if got := f.storedOutput(); got != "hello\n" {
		t.Errorf("the stored output is %q", got)
	}
}

func TestAPanicStoresNothingOfItsDecision(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.submit(newTask())
	err := f.server.change(t.Context(), func(c *core.Core) {
		if _, err := c.Submit(f.submitRequest(newTask())); err != nil {
			t.Error(err)
		}
		panic("in mid-decision")
	})
	if err == nil {
		t.Error("the request succeeded")
	}
	if cause := f.server.Wait(); cause == nil || !strings.Contains(cause.Error(), "in mid-decision") {
		t.Errorf("the server ended with %v", cause)
	}
	if jobs := f.stored().Jobs(); len(jobs) != 1 {
		t.Errorf("the journal has %d jobs", len(jobs))
	}
}

// failCommit has the agent report output that cannot be stored, and returns once work is on hold.
func failCommit(agent *fakeAgent) {
	agent.t.Helper()
	// The output log's file is made with the first output, which fails without its folder. That holds for root too.
	agent.check(os.Remove(agent.dir.Output()))
	agent.send(outputReport("hello\n"))
	for {
		orders := &pb.Orders{}
		err := wire.Receive(agent.conn, orders, testTimeout)
		if errors.Is(err, os.ErrDeadlineExceeded) || orders.Acknowledged == 2 {
			agent.t.Fatalf("the server did not drop the connection, and sent %v (%v)", orders, err)
		}
		if err != nil {
			return
		}
	}
}

func TestAFailedWriteIsRolledBackAndWorkGoesOnOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	failCommit(f.startTask(newTask()))

	status := f.status()
	if !strings.Contains(status.Problem, "work is on hold") {
		t.Errorf("the status has the problem %q", status.Problem)
	}
	if status.Tasks.Running != 0 {
		t.Error("the start that was reported with the output has not been rolled back")
	}
	_, err := f.client.Submit(t.Context(), f.submitRequest(newTask()))
	if connect.CodeOf(err) != connect.CodeFailedPrecondition {
		t.Errorf("on hold, a submission got %v", err)
	}

	agent := f.connectAgent(newHello(1))
	agent.receive()
	if agent.acknowledged != 1 {
		t.Fatalf("the welcome acknowledges report %d", agent.acknowledged)
	}
	agent.send(outputReport("hello\n"))
	agent.send(successReport())
	f.check(os.Mkdir(f.dir.Output(), 0o700))
	agent.awaitAcknowledged(3)

	if problem := f.status().Problem; problem != "" {
		t.Errorf("the problem lasts: %s", problem)
	}
	if stored := f.stored().Status(); stored.Jobs != 1 || stored.Tasks.Succeeded != 1 {
		t.Errorf("the journal has %v", stored)
	}
	if got := f.storedOutput(); got != "hello\n" {
		t.Errorf("the stored output is %q", got)
	}
}

func TestACancelIsStoredOnHold(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	agent := f.startTask(newTask())
	tooLarge := newTask()
	tooLarge.Needs.MilliCpus = 64_000
	f.submit(tooLarge)
	failCommit(agent)

	_, err := f.client.Cancel(t.Context(), &pb.ChangeRequest{Target: "2"})
	f.check(err)
	if tasks := f.stored().Status().Tasks; tasks.Cancelled != 1 {
		t.Errorf("the journal has %v", tasks)
	}
}
