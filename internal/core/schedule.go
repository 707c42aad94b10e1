package core

import (
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// schedule shows package sched how things stand, and carries out its plan.
func (c *Core) schedule() {
	hasNews := len(c.changedNodes) > 0 || c.lookAtAll
	if !hasNews || c.isOnHold() {
		return
	}
	classes := c.classSnapshots()
	view := sched.View{
		Now:       c.now,
		RoundTrip: c.roundTrip,
		Classes:   classes,
		Nodes:     c.nodesToLookAt(classes),
		NodeCount: len(c.liveNodes),
		Queuing:   c.nodesQueuing,
	}
	for _, action := range sched.Plan(view) {
		c.carryOut(action)
	}
	c.dropIdleClasses()
}

func (c *Core) carryOut(action sched.Action) {
	switch a := action.(type) {
	case sched.Assign:
		c.assignNext(a.Tasks.(*jobQueue), c.nodeOf(a.Node), a.Count, a.InDoubt)
	case sched.AssignGang:
		c.assignGang(a.Tasks.(*jobQueue).first(), a.Places)
	case sched.Recall:
		c.recall(c.nodeOf(a.Node), a.Class, a.Count)
		a.Class.RecalledAt = c.now
	case sched.Reserve:
		a.Class.Reservation = a.Reservation
	}
}

func (c *Core) nodeOf(snapshot *sched.Node) *node { return c.nodes[snapshot.ID-1] }

func (c *Core) dropIdleClasses() {
	for _, class := range c.activeClasses {
		if class.first() == nil && class.Queued == 0 {
			class.isActive = false
			class.Reservation = sched.Reservation{}
		}
	}
	c.activeClasses = slices.DeleteFunc(c.activeClasses, func(class *class) bool { return !class.isActive })
}

func (c *Core) classSnapshots() []*sched.Class {
	c.dropIdleClasses()
	snapshots := make([]*sched.Class, len(c.activeClasses))
	for i, class := range c.activeClasses {
		if cl := class.cluster; cl != nil {
			class.Cluster.HeadIsPlaced = cl.head().held > 0
			class.Cluster.HeadHasBegun = cl.notice != nil
			class.Cluster.Avoid = cl.nodesToAvoid()
		}
		snapshots[i] = &class.Class
	}
	return snapshots
}

func (c *Core) markChanged(n *node) {
	if c.isServing && !n.hasChanged {
		n.hasChanged = true
		c.changedNodes = append(c.changedNodes, n)
	}
}

// nodesToLookAt uses up the news of which nodes have changed.
func (c *Core) nodesToLookAt(classes []*sched.Class) (snapshots []*sched.Node) {
	nodes := c.changedNodes
	if c.lookAtAll || sched.NeedsAllNodes(classes) {
		nodes = c.liveNodes
	}
	for _, n := range nodes {
		if len(classes) > 0 && c.takesWork(n) {
			n.refreshSnapshot()
			n.snapshot.Doubt = c.doubtAbout(n)
			snapshots = append(snapshots, &n.snapshot)
		}
	}
	for _, n := range c.changedNodes {
		n.hasChanged = false
	}
	c.changedNodes = c.changedNodes[:0]
	c.lookAtAll = false
	return snapshots
}

func (c *Core) nodesQueuing(class *sched.Class) iter.Seq[*sched.Node] {
	return func(yield func(*sched.Node) bool) {
		for _, n := range c.liveNodes {
			if l := n.loadOf(class); l == nil || l.queued == 0 || !n.isReconciled {
				continue
			}
			n.refreshSnapshot()
			if !yield(&n.snapshot) {
				return
			}
		}
	}
}

// newSnapshot fills in what is fixed for the node's life.
func (n *node) newSnapshot() sched.Node {
	snapshot := sched.Node{
		ID:      n.id,
		Host:    n.info.GetHost(),
		Pool:    n.poolName(),
		Offer:   n.offer,
		Joined:  n.joined,
		Ends:    n.ends,
		Ad:      func() classad.Ad { return attribute.Fixed(n.view()) },
		Running: n.runningNeeds,
	}
	if n.pilot != nil {
		snapshot.Pilot = n.pilot.id
	}
	return snapshot
}

func (n *node) refreshSnapshot() {
	s := &n.snapshot
	s.FreeGPUs = n.freeGPUs
	s.Pace = n.pace.current()
	s.Loads = s.Loads[:0]
	for _, l := range n.loads {
		s.Loads = append(s.Loads, sched.Load{
			Class:   &l.class.Class,
			Queued:  l.queued - l.vacatedQueued,
			Running: l.running - l.vacatedRunning,
		})
	}
	s.Parts = s.Parts[:0]
	for _, p := range n.partsInOrder() {
		s.Parts = append(s.Parts, p.snapshot())
	}
}

func (p *part) snapshot() sched.Part {
	snapshot := sched.Part{Shape: p.gang.group.class.Gang, Counts: p.counts, Need: p.need}
	if p.gang.cluster() != nil {
		snapshot = sched.SizedPart(p.need)
		snapshot.Cluster = p.gang.job
		snapshot.IsHead = p.gang.isHead()
	}
	snapshot.IsBooked = p.endpoint != nil
	return snapshot
}

// runningNeeds is sched.Node's Running.
func (n *node) runningNeeds(yield func(started int64, need resource.Amount) bool) {
	for task, g := range n.held {
		r := g.job.ledger.peek(task.slot)
		if r.phase == phaseRunning && !yield(r.started, g.class.Need) {
			return
		}
	}
	for _, p := range n.parts {
		r := p.gang.record()
		if r.phase == phaseRunning && p.gang.cluster() == nil && !yield(r.started, p.need) {
			return
		}
	}
}
