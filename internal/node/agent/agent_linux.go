package agent

import (
	"errors"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

const (
	// serverTimeout is how long an agent with nothing to do waits for a server.
	serverTimeout = 30 * time.Minute
	// When the agent leaves, tasks get their own grace time up to longestGrace; after a crash, up to hastyGrace.
	longestGrace = 30 * time.Second
	hastyGrace   = time.Second
	// farewellTime is how long a leaving agent waits for the server to take its last reports.
	farewellTime = 10 * time.Second
)

// agent belongs to the loop's thread. Other goroutines use only the inbox, the outbox and what never changes.
type agent struct {
	config *Config
	log    *log.Logger
	site   taskenv.Site
	offer  *pb.Offer
	// ends is when the node's time is up. Unless endsByItself is set, a batch system sees to that.
	began, ends time.Time
	// fault is how its --check has failed.
	fault        string
	endsByItself bool
	inbox        inbox
	outbox       *outbox

	supervisor      *proc.Supervisor
	node            uint32
	name            string
	jobs            map[uint32]*jobContext
	queue           *runqueue.Queue[assignmentData, *part]
	parts           []*part
	share           host.Share
	scratch         scratch
	inputs          stage.Cache
	transfers       chan struct{}
	removals        sync.WaitGroup
	route           route
	running         map[*attempt]bool
	lastEnvironment *taskenv.Base
	umask           int
	suspects        []*attempt
	// inAllocation is set under a batch system. After alertUntil it has shown no sign of ending the job.
	inAllocation bool
	alertUntil   time.Time
	// trustTime is how long after it has heard from a node the server does not give it up. awaitsServer is set while a task waits for that.
	trustTime    time.Duration
	awaitsServer bool
	news         news
	gauges       gauges
	// evictionAt is when the server will stop a node that has been turned off. No attempt is due a warning before nextWarning.
	evictionAt, nextWarning time.Time

	// aloneSince is when the agent last had a server or work, and zero while it has a server.
	aloneSince time.Time
	leaving    string
	// leftAt is when the last report was made.
	leftAt time.Time
	// rejoined is set while the tasks of a node that was given up are being ended.
	rejoined chan<- struct{}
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

func (a *agent) loop() error {
	for {
		a.inbox.run()
		nextSuspect := a.clearSuspects(time.Now())
		flowing := !a.outbox.full()
		if flowing {
			a.startWhatFits()
		}
		now := time.Now()
		a.giveWarnings(now)
		a.readGauges(now)
		if a.endsByItself && !now.Before(a.ends) {
			a.leave("its time is up", longestGrace)
		}
		if err := a.report(now); err != nil {
			return err
		}
		if done, err := a.finished(now); done {
			return err
		}
		deadline := earliest(earliest(a.nextDeadline(now), a.nextWarning), earliest(a.gauges.due, nextSuspect))
		if err := a.supervisor.Poll(deadline, flowing); err != nil {
			return err
		}
	}
}

func (a *agent) nextDeadline(now time.Time) time.Time {
	switch {
	case !a.news.due.IsZero():
		return a.news.due
	case a.leaving != "":
		return now.Add(50 * time.Millisecond)
	case a.endsByItself && a.ends.Sub(now) < time.Minute:
		return a.ends
	}
	return now.Add(time.Minute)
}

func (a *agent) idle() bool {
	return len(a.running)+len(a.suspects)+len(a.parts) == 0 && !a.queue.HasTasks()
}

func (a *agent) finished(now time.Time) (bool, error) {
	alone := !a.aloneSince.IsZero()
	switch {
	// A part with no process can do nothing without the server.
	case len(a.running)+len(a.suspects) > 0 || a.queue.HasTasks() && !a.awaitsServer:
		if alone {
			a.aloneSince = now
		}
	case a.leaving != "":
		return a.outbox.empty() || alone || now.Sub(a.leftAt) > farewellTime, nil
	case a.rejoined != nil:
		a.news = news{}
		a.outbox.reset()
		close(a.rejoined)
		a.rejoined = nil
	case alone && now.Sub(a.aloneSince) > serverTimeout:
		return true, errors.New("no server has answered for " + units.FormatTime(serverTimeout))
	}
	return false, nil
}

func (a *agent) obey(order *pb.Order) {
	switch kind := order.Kind.(type) {
	case *pb.Order_Context:
		a.jobs[kind.Context.Job] = a.newJobContext(kind.Context)
	case *pb.Order_Forget:
		delete(a.jobs, kind.Forget)
	case *pb.Order_Assign:
		a.enqueue(kind.Assign)
	case *pb.Order_Recall:
		a.queue.Recall(ranges.TasksFrom(kind.Recall).Contains)
	case *pb.Order_Cancel:
		cancelled := ranges.TasksFrom(kind.Cancel)
		a.queue.Recall(cancelled.Contains)
		for at := range a.running {
			if at.part == nil && cancelled.Contains(at.job.id, at.task.Slot) {
				at.end(pb.Outcome_OUTCOME_CANCELLED, at.grace())
			}
		}
		for _, p := range slices.Clone(a.parts) {
			if cancelled.Contains(p.job.id, p.task.Slot) {
				p.dismiss(time.Duration(p.template.Grace))
			}
		}
	case *pb.Order_Evict:
		for slot := range ranges.From(kind.Evict).All() {
			if p := a.findPart(kind.Evict.Job, slot); p != nil {
				p.evictMembers(longestGrace)
			}
		}
	case *pb.Order_Part:
		a.addPart(kind.Part)
	case *pb.Order_Launch:
		if p := a.findPart(kind.Launch.Job, kind.Launch.Slot); p != nil {
			p.takeLaunch(kind.Launch)
		}
	case *pb.Order_Relay:
		if p := a.findPart(kind.Relay.Job, kind.Relay.Slot); p != nil {
			p.mpi.take(kind.Relay)
		}
	case *pb.Order_EvictionIn:
		a.evictionAt, a.nextWarning = time.Now().Add(time.Duration(kind.EvictionIn)), time.Now()
	case *pb.Order_Stop:
		a.leave(kind.Stop, longestGrace)
	}
}

func (a *agent) welcomed(welcome *pb.Welcome, by route) {
	a.name, a.route, a.aloneSince = welcome.Name, by, time.Time{}
	// A lease is at least six heartbeats.
	a.trustTime = 3 * time.Duration(welcome.Heartbeat)
	// The server counts a node's life from its joining, and both must find the same time to retire it.
	if a.node != welcome.Node {
		a.node, a.began = welcome.Node, time.Now()
	}
	clear(a.jobs)
	a.news.inventoryFor = welcome.Session
	a.news.hurry()
}

// leave evicts all tasks. A later call can only shorten the grace.
func (a *agent) leave(reason string, grace time.Duration) {
	if a.leaving == "" {
		a.log.Printf("leaving: %s", reason)
		a.leaving = reason
		a.news.hurry()
	}
	a.evictAll(grace)
}

func (a *agent) evictAll(grace time.Duration) {
	a.queue.Recall(runqueue.Every)
	for _, p := range slices.Clone(a.parts) {
		p.evict(grace)
	}
	for at := range a.running {
		if at.part == nil {
			at.evict(pb.Outcome_OUTCOME_EVICTED, grace)
		}
	}
}

// startOver ends tasks that by now may be running elsewhere, and closes done when the agent holds nothing.
func (a *agent) startOver(reason string, done chan<- struct{}) {
	a.log.Printf("ending all tasks and joining anew: %s", reason)
	a.rejoined = done
	a.evictAll(hastyGrace)
}
