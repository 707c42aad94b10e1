package core

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// schedule tells package sched what has changed, and carries out its plan.
func (c *Core) schedule() {
	hasNews := len(c.changedNodes)+len(c.changedQueues)+len(c.changedShells) > 0 || c.lookAtAll
	if !hasNews || c.isOnHold() {
		return
	}
	view := c.schedView()
	view.IsReview = c.lookAtAll
	c.lookAtAll = false
	for _, n := range c.changedNodes {
		n.hasChanged = false
		view.Nodes = append(view.Nodes, &n.snapshot)
	}
	c.changedNodes = c.changedNodes[:0]
	for _, q := range c.changedQueues {
		q.refresh()
		view.Queues = append(view.Queues, &q.Queue)
	}
	c.changedQueues = c.changedQueues[:0]
	view.Queues = append(view.Queues, c.changedShells...)
	c.changedShells = nil
	c.refreshClusters()
	for _, action := range c.scheduler.Plan(view) {
		c.carryOut(action)
	}
	if view.IsReview {
		c.dropIdleClasses()
	}
}

// schedView has no news.
func (c *Core) schedView() sched.View {
	return sched.View{
		Now:       c.now,
		RoundTrip: c.roundTrip,
		NodeCount: len(c.liveNodes),
		Total:     c.totalOffer,
		AllNodes: func(yield func(*sched.Node) bool) {
			for _, n := range c.liveNodes {
				if !yield(&n.snapshot) {
					return
				}
			}
		},
	}
}

func (c *Core) carryOut(action sched.Action) {
	switch a := action.(type) {
	case sched.Assign:
		if a.Queue.Job.ID == shellJob {
			c.placeShell(a)
		} else {
			c.assignNext(a)
		}
	case sched.AssignGang:
		c.assignGang(c.queueOf(a.Queue).first(), a.Places)
	case sched.Recall:
		c.recall(c.nodeOf(a.Node), a.Class, a.Count)
	}
}

func (c *Core) nodeOf(snapshot *sched.Node) *node { return c.nodes[snapshot.ID-1] }

func (c *Core) queueOf(q *sched.Queue) *jobQueue { return c.jobs[q.Job.ID-1].queues[q.Number] }

func (c *Core) dropIdleClasses() {
	c.activeClasses = slices.DeleteFunc(c.activeClasses, func(class *class) bool {
		class.isActive = class.ready+class.queued > 0
		return !class.isActive
	})
}

func (c *Core) refreshClusters() {
	for _, cl := range c.clusters {
		if cl.job.tasks[waiting] == 0 {
			continue
		}
		for _, g := range cl.job.groups {
			seen := g.first().class.Cluster
			seen.HeadIsPlaced = cl.head().held > 0
			seen.HeadHasBegun = cl.notice != nil
			seen.Avoid = cl.nodesToAvoid()
		}
	}
}

func (c *Core) markChanged(n *node) {
	if c.isServing && !n.hasChanged {
		n.hasChanged = true
		c.changedNodes = append(c.changedNodes, n)
	}
}

// newSnapshot fills in what is fixed for the node's life.
func (c *Core) newSnapshot(n *node) sched.Node {
	snapshot := sched.Node{
		ID:      n.id,
		Host:    n.info.GetHost(),
		Pool:    n.poolName(),
		Offer:   n.offer,
		Joined:  n.joined,
		Ends:    n.ends,
		Ad:      func() classad.Ad { return attribute.Fixed(n.view()) },
		Running: func(yield func(sched.Running) bool) { n.yieldRunning(c.now, yield) },
		Refresh: func() bool {
			n.refreshSnapshot()
			n.snapshot.Doubt = c.doubtAbout(n)
			return c.takesWork(n)
		},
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
			Class:   l.class,
			Queued:  l.queued - l.vacatedQueued,
			Running: l.running - l.vacatedRunning,
			Moved:   l.moved,
		})
	}
	s.Parts = s.Parts[:0]
	for _, p := range n.partsInOrder() {
		s.Parts = append(s.Parts, p.snapshot())
	}
}

func (p *part) snapshot() sched.Part {
	snapshot := sched.Part{Shape: p.gang.demand.class.Gang, Counts: p.counts, Need: p.need}
	if p.gang.cluster() != nil {
		snapshot = sched.SizedPart(p.need)
		snapshot.Cluster = p.gang.job
		snapshot.IsHead = p.gang.isHead()
	}
	snapshot.IsBooked = p.endpoint != nil
	return snapshot
}

func (n *node) yieldRunning(now int64, yield func(sched.Running) bool) {
	for _, shell := range n.shells {
		if !yield(shell) {
			return
		}
	}
	left := -len(n.shells)
	for _, l := range n.loads {
		left += l.running
	}
	for task, g := range n.held.all {
		// Thousands may be queued.
		if left == 0 {
			break
		}
		if r := g.job.ledger.at(task.slot); r.phase == phaseRunning {
			left--
			if !yield(g.demandAt(*r).running(r.started, g.classOf(r).Need)) {
				return
			}
		}
	}
	for _, p := range n.parts {
		if p.gang.cluster() == nil && !yield(p.gang.demand.running(cmp.Or(p.gang.record().started, now), p.need)) {
			return
		}
	}
}

func (d *demand) running(started int64, need resource.Amount) sched.Running {
	g := d.group
	return sched.Running{
		Started: started,
		Need:    need,
		Limit:   d.class.Limit,
		Typical: g.times.typical(),
		Awaits:  len(g.job.children) > 0 || g.spec.Template.Channel != nil,
	}
}
