package core

import (
	"cmp"
	"fmt"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A task's steps between phases. It is assigned to a node, which either returns it, or starts and ends an attempt.

func (c *Core) applyTasksAssigned(fact *pb.Fact, assigned *pb.TasksAssigned) error {
	n, err := numbered(c.nodes, "node", assigned.Node)
	if err != nil {
		return err
	}
	j, err := numbered(c.jobs, "job", assigned.Tasks.GetJob())
	if err != nil {
		return err
	}
	defer n.noteActivity(n.isWorking(), fact.Time)
	for g, span := range j.byGroup(ranges.From(assigned.Tasks)) {
		removed := g.removeUnplaced(span)
		d := g.demandOf(span.Start)
		as := d.class.alternative(uint8(assigned.Alternative))
		if removed != span.Len() || n.isGone() || as == nil {
			return fmt.Errorf("slots %d to %d of job %d cannot go to node %d", span.Start, span.End-1, j.id, n.id)
		}
		for slot := span.Start; slot < span.End; slot++ {
			c.markQueued(d, slot, n).alternative = uint8(assigned.Alternative)
		}
		n.held.add(j, span)
		c.addLoad(n, d, as, span.Len(), 0)
		c.recount(g)
	}
	return nil
}

// markQueued takes the first node of a gang.
func (c *Core) markQueued(d *demand, slot uint32, n *node) *record {
	g := d.group
	r := g.job.ledger.at(slot)
	r.phase = phaseQueued
	r.node = n.id
	r.demand = d.number
	c.hold(g)
	d.queue.OnNodes++
	return r
}

// setBooked counts a single task toward its job's share, or no longer.
func (g *group) setBooked(r *record, isBooked bool) {
	switch wasBooked := r.marks&booked != 0; {
	case isBooked && !wasBooked:
		r.marks |= booked
		g.job.book(+1, g.classOf(r).Need)
	case wasBooked && !isBooked:
		r.marks &^= booked
		g.job.book(-1, g.classOf(r).Need)
	}
}

func (j *job) book(sign int, need resource.Amount) {
	j.standing.Booked = j.standing.Booked.Plus(sign, need)
}

func (c *Core) taskReturned(n *node, g *group, slot uint32, when int64) {
	r := g.job.ledger.at(slot)
	c.addLoad(n, g.demandAt(*r), g.classOf(r), -1, 0)
	g.setBooked(r, false)
	n.release(taskKey{g.job.id, slot}, when)
	c.withdraw(g, slot, when)
}

// withdraw frees a task that was queued and did not begin.
func (c *Core) withdraw(g *group, slot uint32, when int64) {
	r := g.job.ledger.peek(slot)
	next := waiting
	if r.isCancelling() {
		next = cancelled
	}
	g.job.ledger.reset(slot)
	c.stopHolding(g.demandAt(r), slot, waiting, next, when)
}

// taskStarted does nothing if the start is known already.
func (c *Core) taskStarted(n *node, g *group, r *record, started int64) {
	if r.phase == phaseRunning {
		return
	}
	as := g.classOf(r)
	c.addLoad(n, g.demandAt(*r), as, -1, 1)
	c.history.use(n, as.Need.MilliCPUs, started)
	c.beginAttempt(g, r, started)
}

// beginAttempt takes 0 for one that was never seen to start.
func (c *Core) beginAttempt(g *group, r *record, started int64) {
	r.phase = phaseRunning
	r.attempts++
	r.started = started
	if j := g.job; started != 0 {
		j.started = min(cmp.Or(j.started, started), started)
	}
	c.move(g, 1, waiting, running, started)
}

func (c *Core) taskEnded(n *node, g *group, result *pb.Result, when int64) {
	r := g.job.ledger.at(result.Slot)
	c.taskStarted(n, g, r, result.Started)
	as := g.classOf(r)
	c.addLoad(n, g.demandAt(*r), as, 0, -1)
	g.setBooked(r, false)
	c.history.use(n, -as.Need.MilliCPUs, c.bookedUntil(r, result, n))
	g.noteEffort(result, as.Need.MilliCPUs)
	n.release(taskKey{g.job.id, result.Slot}, when)
	c.endAttempt(g, result, when, n)
}

func (c *Core) endAttempt(g *group, result *pb.Result, when int64, nodes ...*node) {
	j := g.job
	r := j.ledger.noteResult(result, j.layout.MaskCells(result.Slot, result.Detail))
	if g.overrunNode(result, nodes) != nil {
		r.overruns = min(r.overruns+1, maxOverruns)
		c.noteOverrun(j)
	}
	hasSavedWork := result.Outcome == pb.Outcome_OUTCOME_EVICTED && g.hasSignal()
	if hasSavedWork || !isInterruption(result.Outcome) {
		for _, n := range nodes {
			n.pilot.noteService()
		}
	}
	if result.Next == succeeded {
		g.demandAt(*r).noteTime(result.Duration)
	}
	if grows(result) {
		grown := spec.Grown(g.demandAt(*r).template, result.NextMemoryMib, result.NextTimeLimit)
		g.setDemand(result.Slot, c.demandFor(g, grown))
	}
	if result.Unwritten {
		r.phase = phaseWriting
		c.awaitWriting(j, result)
		return
	}
	c.finishAttempt(g, result.Slot, result.Next, when)
}

// finishAttempt is the last step of a task that has run: it ends, or waits again.
func (c *Core) finishAttempt(g *group, slot uint32, next pb.TaskState, when int64) {
	r := g.job.ledger.at(slot)
	r.phase = phaseAfterAttempt[next]
	d := g.demandAt(*r)
	if next == waiting {
		g.job.ledger.reset(slot)
	}
	c.stopHolding(d, slot, running, next, when)
}

// stopHolding frees a task's place under --max-running.
func (c *Core) stopHolding(d *demand, slot uint32, from, to pb.TaskState, when int64) {
	g, j := d.group, d.group.job
	c.release(g, to == succeeded || to == failed)
	d.queue.OnNodes--
	d.noteChange()
	if to == waiting {
		g.addUnplaced(ranges.One(slot))
	} else if g.links != nil {
		c.itemEnded(g, slot, to)
	}
	if to != waiting {
		c.ends.addTask(j, slot)
	}
	c.move(g, 1, from, to, when)
	c.recount(g)
}
