package agent

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

func (a *agent) handleWelcome(welcome *pb.Welcome, via route) {
	a.name = welcome.Name
	a.route = via
	a.noServerSince = time.Time{}
	// A lease is at least six heartbeats.
	a.safeSilence = 3 * time.Duration(welcome.Heartbeat)
	// The server counts a node's life from its joining, and both must find the same time to retire it.
	if a.node != welcome.Node {
		a.node = welcome.Node
		a.joinedAt = time.Now()
	}
	clear(a.jobs)
	a.pending.inventoryFor = welcome.Session
	a.pending.sendNow()
}

func (a *agent) handleOrder(order *pb.Order) {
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
		a.cancel(ranges.TasksFrom(kind.Cancel))
	case *pb.Order_Evict:
		for slot := range ranges.From(kind.Evict).All() {
			if p := a.findPart(kind.Evict.Job, slot); p != nil {
				p.evictMembers(maxGrace)
			}
		}
	case *pb.Order_Part:
		a.addPart(kind.Part)
	case *pb.Order_Launch:
		if p := a.findPart(kind.Launch.Job, kind.Launch.Slot); p != nil {
			p.handleLaunch(kind.Launch)
		}
	case *pb.Order_Relay:
		if p := a.findPart(kind.Relay.Job, kind.Relay.Slot); p != nil {
			p.mpi.handleRelay(kind.Relay)
		}
	case *pb.Order_EvictionIn:
		now := time.Now()
		a.evictionAt = now.Add(time.Duration(kind.EvictionIn))
		a.nextWarning = now
	case *pb.Order_Shell:
		go a.connectShell(a.node, kind.Shell)
	case *pb.Order_Script:
		a.handleScriptOrder(kind.Script)
	case *pb.Order_Stop:
		a.leave(kind.Stop, maxGrace)
	}
}

func (a *agent) cancel(cancelled ranges.Tasks) {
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
}
