package agent

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

const (
	// serverTimeout is how long an agent with nothing to do waits for a server.
	serverTimeout = 30 * time.Minute
	// When the agent leaves, tasks get their own grace time up to maxGrace; after a crash, up to shortGrace.
	maxGrace   = 30 * time.Second
	shortGrace = time.Second
	// leaveTimeout is how long a leaving agent waits for the server to take its last reports and files.
	leaveTimeout = 10 * time.Second
)

// agent belongs to the loop. Other goroutines use only the inbox, the outbox and what never changes.
type agent struct {
	settleTimes settleTimes
	// These never change once the loop runs.
	config *Config
	log    *slog.Logger
	site   taskenv.Site
	share  host.Share
	offer  *pb.Offer
	umask  int
	// checkFailure is how its --check has failed, or "".
	checkFailure string
	// inAllocation is set under a batch system.
	inAllocation bool
	// endsAt is when the node's time is up, or zero. Unless endsByItself is set, a batch system sees to that.
	endsAt       time.Time
	endsByItself bool

	inbox   inbox
	outbox  *outbox
	pending pendingReport

	// These come from the server's welcome.
	node     uint32
	name     string
	joinedAt time.Time
	route    route
	// safeSilence is how long after the server has heard from a node it is sure not to give the node up.
	safeSilence time.Duration
	// noServerSince is when the agent last had a server or work, and zero while it has a server.
	noServerSince time.Time
	// awaitsServer is set while a task may not start until the server has answered; see mayStart.
	awaitsServer bool

	supervisor *proc.Supervisor
	jobs       map[uint32]*jobContext
	// lastEnvironment is that of the newest job context, which the next may share.
	lastEnvironment *taskenv.Base
	queue           *runqueue.Queue[assignmentData, *part]
	// parts has each part of a gang from its arrival until it has left.
	parts   []*part
	running map[*attempt]bool
	shells  []*shell
	// heldBack attempts have ended, and their results are not yet sure. None becomes sure before holdBackUntil.
	heldBack      []*attempt
	holdBackUntil time.Time
	// evictionAt is when the server will stop a node that has been turned off.
	evictionAt time.Time
	// No attempt is due a warning before nextWarning.
	nextWarning time.Time

	scratch    scratch
	inputCache stage.Cache
	// transferSlots has an element for each connection that is staging files.
	transferSlots   chan struct{}
	sandboxRemovals sync.WaitGroup
	gauges          gauges
	topology        topology

	// leaving is why the agent is stopping, or "". leftAt is when it made its last report.
	leaving string
	leftAt  time.Time
	// readyToRejoin is set while the tasks of a node that the server has given up are being ended, and then closed.
	readyToRejoin chan<- struct{}
}

// inbox carries work from other goroutines to the loop.
type inbox struct {
	mutex sync.Mutex
	work  []func()
	wake  func()
}

func (i *inbox) post(work func()) {
	i.mutex.Lock()
	i.work = append(i.work, work)
	i.mutex.Unlock()
	i.wake()
}

func (i *inbox) run() {
	i.mutex.Lock()
	work := i.work
	i.work = nil
	i.mutex.Unlock()
	for _, do := range work {
		do()
	}
}

// aside does work that may block beside the loop, and then calls done on the loop.
func (a *agent) aside(work, done func()) {
	go func() {
		work()
		a.inbox.post(done)
	}()
}

// loop returns when the agent has left. It is for Supervisor.Loop.
func (a *agent) loop() error {
	for {
		a.inbox.run()
		nextResult := a.deliverHeldBack(time.Now())
		// A full outbox holds tasks back: none starts, and no output is read.
		flowing := !a.outbox.full()
		if flowing {
			a.startWhatFits()
		}
		now := time.Now()
		a.giveWarnings(now)
		a.readGauges(now)
		if a.endsByItself && !now.Before(a.endsAt) {
			a.leave("its time is up", maxGrace)
		}
		if err := a.reportIfDue(now); err != nil {
			return err
		}
		if done, err := a.finishIfIdle(now); done {
			return err
		}
		deadline := earliest(a.nextDeadline(now), a.nextWarning, a.gauges.due, a.gauges.gpus.due, nextResult)
		if err := a.supervisor.Poll(deadline, flowing); err != nil {
			return err
		}
	}
}

func (a *agent) nextDeadline(now time.Time) time.Time {
	switch {
	case !a.pending.due.IsZero():
		return a.pending.due
	case a.leaving != "":
		return now.Add(50 * time.Millisecond)
	case a.endsByItself && a.endsAt.Sub(now) < time.Minute:
		return a.endsAt
	}
	return now.Add(time.Minute)
}

// earliest passes over zero times, which stand for none.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if t.IsZero() {
			continue
		}
		if first.IsZero() || t.Before(first) {
			first = t
		}
	}
	return first
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (a *agent) hasAttempts() bool { return len(a.running) > 0 || len(a.heldBack) > 0 }

func (a *agent) holdsNothing() bool {
	return !a.hasAttempts() && !a.queue.HasTasks() && len(a.parts)+len(a.shells) == 0
}

// isBusy leaves out the parts that have no process, as they can do nothing without the server.
func (a *agent) isBusy() bool {
	return a.hasAttempts() || len(a.shells) > 0 || a.queue.HasTasks() && !a.awaitsServer
}

// finishIfIdle does what has to wait for the agent's work to end: leaving, joining anew, or giving up on the server.
func (a *agent) finishIfIdle(now time.Time) (done bool, _ error) {
	connected := a.noServerSince.IsZero()
	switch {
	case a.isBusy():
		if !connected {
			a.noServerSince = now
		}
	case a.leaving != "":
		waitsForServer := connected && now.Sub(a.leftAt) <= leaveTimeout
		return a.outbox.empty() || !waitsForServer, nil
	case a.readyToRejoin != nil:
		a.pending = pendingReport{}
		a.outbox.reset()
		close(a.readyToRejoin)
		a.readyToRejoin = nil
	case !connected && now.Sub(a.noServerSince) > serverTimeout:
		return true, errors.New("no server has answered for " + units.FormatTime(serverTimeout))
	}
	return false, nil
}

// leave evicts all tasks. A later call can only shorten the grace.
func (a *agent) leave(reason string, grace time.Duration) {
	if a.leaving == "" {
		a.log.Info("leaving", "reason", reason)
		a.leaving = reason
		a.pending.sendNow()
	}
	a.evictAll(grace)
}

// startOver ends tasks that by now may be running elsewhere, and closes done when the agent holds nothing.
func (a *agent) startOver(reason string, done chan<- struct{}) {
	a.log.Warn("ending all tasks and joining anew", "reason", reason)
	a.readyToRejoin = done
	a.evictAll(shortGrace)
}

func (a *agent) evictAll(grace time.Duration) {
	a.queue.Recall(runqueue.Every)
	a.endShells(nil, "its node is leaving")
	for _, p := range slices.Clone(a.parts) {
		p.evict(grace)
	}
	for at := range a.running {
		if at.part == nil {
			at.evict(pb.Outcome_OUTCOME_EVICTED, grace)
		}
	}
}
