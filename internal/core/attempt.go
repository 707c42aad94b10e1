package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A task's way over a node: it is assigned, and then either taken back, or begun and concluded.

// A share counts the tasks of one class on one node.
type share struct {
	class           *class
	queued, running int
	// starting is how many of the queued ones there is room for; see plan.
	starting int
	// These have ended and left their room, as the node's last report has it, and their results are yet to come.
	vacatedQueued, vacatedRunning int
}

func (s *share) stillQueued() int  { return s.queued - s.vacatedQueued }
func (s *share) stillRunning() int { return s.running - s.vacatedRunning }

func (n *node) noteVacated(vacated []*pb.Slots) {
	for _, s := range n.shares {
		s.vacatedQueued, s.vacatedRunning = 0, 0
	}
	for _, slots := range vacated {
		for slot := range ranges.From(slots).All() {
			switch g := n.held[taskKey{slots.Job, slot}]; {
			case g == nil:
			case g.job.stateOf(slot) == running:
				n.shareOf(g.class).vacatedRunning++
			default:
				n.shareOf(g.class).vacatedQueued++
			}
		}
	}
}

func (n *node) shareOf(class *class) *share {
	for _, s := range n.shares {
		if s.class == class {
			return s
		}
	}
	return nil
}

func (c *Core) count(n *node, class *class, queued, running int) {
	s := n.shareOf(class)
	if s == nil {
		s = &share{class: class}
		n.shares = append(n.shares, s)
		c.activate(class)
	}
	s.queued, s.running, class.queued = s.queued+queued, s.running+running, class.queued+queued
	if s.queued+s.running == 0 {
		n.shares = slices.DeleteFunc(n.shares, func(other *share) bool { return other == s })
	}
}

func (c *Core) applyTasksAssigned(fact *pb.Fact, assigned *pb.TasksAssigned) error {
	n, err := numbered(c.nodes, "node", assigned.Node)
	if err != nil {
		return err
	}
	j, err := numbered(c.jobs, "job", assigned.Tasks.GetJob())
	if err != nil {
		return err
	}
	defer n.noteActivity(n.working(), fact.Time)
	for g, part := range j.parts(ranges.From(assigned.Tasks)) {
		if g.unplaced.Remove(part) != part.Len() || n.gone != "" {
			return fmt.Errorf("slots %d to %d of job %d cannot go to node %d", part.Start, part.End-1, j.id, n.id)
		}
		for slot := part.Start; slot < part.End; slot++ {
			r := j.ledger.at(slot)
			r.set(waiting)
			r.node, n.held[taskKey{j.id, slot}] = n.id, g
		}
		g.held, j.held = g.held+part.Len(), j.held+part.Len()
		c.count(n, g.class, part.Len(), 0)
	}
	return nil
}

func (c *Core) takeBack(n *node, g *group, slot uint32, r *record, when int64) {
	c.count(n, g.class, -1, 0)
	n.letGo(taskKey{g.job.id, slot}, when)
	c.withdraw(g, slot, r, when)
}

// withdraw frees a task that was placed and did not begin.
func (c *Core) withdraw(g *group, slot uint32, r *record, when int64) {
	next := waiting
	if r.cancelling {
		next = cancelled
	}
	g.job.ledger.reset(slot)
	c.release(g, slot, waiting, next, when)
}

func (c *Core) begin(n *node, g *group, r *record, started int64) {
	if !r.is(running) {
		c.count(n, g.class, -1, 1)
		c.history.use(n, g.class.need.MilliCPUs, started)
		c.beginAttempt(g, r, started)
	}
}

func (c *Core) beginAttempt(g *group, r *record, started int64) {
	r.set(running)
	r.attempts, r.started, r.revision = r.attempts+1, started, uint16(len(g.earlierMilliCPUs))
	if j := g.job; started != 0 && (j.started == 0 || started < j.started) {
		j.started = started
	}
	c.move(g, 1, waiting, running, started)
}

func (c *Core) conclude(n *node, g *group, r *record, result *pb.Result, when int64) {
	c.begin(n, g, r, result.Started)
	c.count(n, g.class, 0, -1)
	c.history.use(n, -g.class.need.MilliCPUs, cmp.Or(r.started, c.history.now)+result.Duration)
	n.letGo(taskKey{g.job.id, result.Slot}, when)
	c.endAttempt(g, r, result, when, n)
}

func (n *node) letGo(task taskKey, when int64) {
	delete(n.parts, task)
	if delete(n.held, task); n.pilot != nil {
		n.pilot.idleSince = when
	}
}

func (c *Core) endAttempt(g *group, r *record, result *pb.Result, when int64, nodes ...*node) {
	j := g.job
	r.outcome, r.exitCode, r.detail = uint8(result.Outcome), int16(result.ExitCode), j.ledger.note(result.Detail)
	r.duration, r.cpuTime, r.peakKiB, r.cancelling = result.Duration, result.CpuTime, result.PeakMemoryKib, false
	if !interrupted(result.Outcome) {
		r.failures++
	} else if result.Outcome == pb.Outcome_OUTCOME_LOST && r.started != 0 {
		r.losses++
	}
	if g.overrunNode(result, nodes) != nil {
		r.overruns, j.overran = min(r.overruns+1, maxOverruns), true
	}
	continues := result.Outcome == pb.Outcome_OUTCOME_EVICTED && g.spec.Template.Warning != nil
	for i := 0; i < len(nodes) && (continues || !interrupted(result.Outcome)); i++ {
		nodes[i].pilot.noteService()
	}
	if result.Unwritten {
		c.awaitWriting(j, result)
		return
	}
	r.set(result.Next)
	if result.Next == waiting {
		j.ledger.reset(result.Slot)
	}
	c.release(g, result.Slot, running, result.Next, when)
}

func (c *Core) release(g *group, slot uint32, from, to pb.TaskState, when int64) {
	j := g.job
	g.held, j.held = g.held-1, j.held-1
	if to == waiting {
		g.unplaced.Add(ranges.One(slot))
	}
	c.move(g, 1, from, to, when)
	c.offer(g)
	if j.spec.MaxRunning > 0 {
		for _, l := range j.lanes {
			c.offerLane(l)
		}
	}
}
