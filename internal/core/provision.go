package core

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/provision"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// reviewPilots shows package provision how things stand, and carries out its plan.
func (c *Core) reviewPilots() {
	if len(c.openPilots) == 0 && len(c.pools) == 0 {
		return
	}
	for _, p := range c.openPilots {
		c.clearIfDue(p)
	}
	view := c.supplyView()
	if len(view.Pools) > 0 {
		view.Classes = c.classesWorthPilots()
		for _, n := range c.liveNodes {
			n.refreshSnapshot()
		}
	}
	actions := provision.Plan(view)
	for _, kept := range actions.Keep {
		c.pilots[kept.ID-1].idleSince = c.now
	}
	for _, end := range actions.End {
		p := c.pilots[end.Pilot.ID-1]
		c.endPilot(p, end.Failed, c.describeEnd(p, end))
	}
	for _, submit := range actions.Submit {
		c.submitPilot(submit.Pool.Spec, submit.Avoid)
	}
}

// classesWorthPilots leaves out the workers of a cluster whose head can never run.
func (c *Core) classesWorthPilots() (classes []*sched.Class) {
	for _, class := range c.activeClasses {
		cl := class.cluster
		if cl == nil || class.Cluster.HeadIsPlaced || c.checkFit(cl.head().first().class) == nil {
			classes = append(classes, &class.Class)
		}
	}
	return classes
}

// supplyView has the pools, pilots and nodes, and no demand.
func (c *Core) supplyView() provision.View {
	view := provision.View{Now: c.now, IsStopping: c.isStopping()}
	for _, pool := range c.usablePools() {
		view.Pools = append(view.Pools, &pool.Pool)
	}
	pilots := make(map[*pilot]*provision.Pilot, len(c.openPilots))
	for _, p := range c.openPilots {
		pilots[p] = c.pilotSnapshot(p)
		view.Pilots = append(view.Pilots, pilots[p])
	}
	for _, n := range c.liveNodes {
		used, _ := n.used()
		snapshot := &provision.Node{
			Node:      &n.snapshot,
			Pilot:     pilots[n.pilot],
			Used:      used,
			IsReady:   n.isReconciled,
			IsWorking: n.isWorking() || len(n.shells) > 0 && !n.isDraining(),
			IsOpen:    c.isOpen(n),
			IsDrained: n.isDrained(),
			IsFaulty:  n.isFaulty,
		}
		view.Nodes = append(view.Nodes, snapshot)
		if p := snapshot.Pilot; p != nil {
			p.Nodes = append(p.Nodes, snapshot)
		}
	}
	return view
}

func (c *Core) pilotSnapshot(p *pilot) *provision.Pilot {
	snapshot := &provision.Pilot{
		ID:        p.id,
		Shape:     p.shape,
		Spec:      p.spec,
		BatchID:   p.batchID,
		Started:   p.started,
		IdleSince: p.idleSince,
		Joined:    len(p.nodes),
		Awaited:   p.awaited(),
		HasServed: p.hasServed,
		IsOff:     p.off != nil,
		HasEnded:  p.hasEnded(),
		IsBusy:    p.isBusy,
		IsForeign: !c.controls(p),
	}
	if p.pool != nil {
		snapshot.Pool = &p.pool.Pool
	}
	return snapshot
}

func (c *Core) describeEnd(p *pilot, end provision.End) string {
	switch end.Cause {
	case provision.ServerStops:
		return c.stopReason
	case provision.TurnedOff:
		return offReason
	case provision.FaultyNode:
		n := c.nodeOf(end.Node.Node)
		return fmt.Sprintf("node %s: %s", n.name(), n.drainReason)
	case provision.NoAgentJoined:
		messages := cmp.Or(p.note, "it wrote no messages")
		return fmt.Sprintf("no agent joined within %s\n%s", units.FormatTime(provision.JoinTimeout), messages)
	case provision.Deserted:
		return "all its nodes are gone"
	case provision.PoolRemoved:
		return "its pool was removed"
	case provision.Outgrown:
		return "the waiting tasks need a fresh pilot"
	}
	return "idle for " + units.FormatTime(max(time.Duration(p.pool.Spec.Idle), provision.SettleTime))
}

func (c *Core) submitPilot(pool *pb.PoolSpec, avoid []string) {
	p := c.requestPilot("", &pb.PilotRequested{Pool: pool.Name, System: pool.System, Nodes: pool.Nodes})
	p.isBusy = true
	c.effects.Batch = append(c.effects.Batch, BatchOrder{PilotRef: p.ref(), Submit: true, Others: avoid})
}
