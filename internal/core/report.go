package core

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/output"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/ranges"
	"github.com/muster-hpc/muster/internal/text"
)

// maxLosses stops a task that brings down every node that it runs on.
const maxLosses = 10

// Report takes what an agent says. One from a node that was given up has no effect, which fences its late results.
func (c *Core) Report(session uint64, report *pb.Report) {
	n := c.sessions[session]
	if n == nil {
		c.effects.Dropped = append(c.effects.Dropped, session)
		return
	}
	if report.Sequence != 0 {
		orders := c.ordersFor(session)
		orders.Acknowledged = max(orders.Acknowledged, report.Sequence)
	}
	if n.silence = 0; report.Sequence <= n.sequence {
		return
	}
	c.record(n, report)
	if n.reportedGPUs = report.FreeGpus; report.Leaving != "" {
		n.leaving = report.Leaving
	}
	// An inventory made for an earlier session lacks what was assigned since.
	if report.Inventory.GetSession() == session {
		c.reconcile(n, ranges.TasksFrom(report.Inventory.Held...))
	}
	if report.Left {
		c.depart(n)
	}
}

// reconcile makes up for orders that were lost with an earlier session.
func (c *Core) reconcile(n *node, held ranges.Tasks) {
	neverArrived := n.heldWhere(func(task taskKey, _ *group) bool { return !held.Contains(task.job, task.slot) })
	if len(neverArrived) > 0 {
		c.record(n, &pb.Report{Returned: neverArrived.List()})
	}
	unwanted := n.heldWhere(func(task taskKey, g *group) bool { return g.job.ledger.peek(task.slot).cancelling })
	for _, slots := range unwanted.List() {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Cancel{Cancel: slots}})
	}
	n.reconciled = true
	c.markChanged(n)
}

// record turns a report into a fact, leaving out what is said of tasks that the node does not hold.
func (c *Core) record(n *node, report *pb.Report) {
	fact := &pb.NodeReported{Node: n.id, Sequence: report.Sequence}
	var returned ranges.Tasks
	if len(report.Returned) > 0 {
		claimed := ranges.TasksFrom(report.Returned...)
		returned = n.heldWhere(func(task taskKey, g *group) bool {
			return claimed.Contains(task.job, task.slot) && g.job.stateOf(task.slot) == waiting
		})
		fact.Returned = returned.List()
	}
	holds := func(job, slot uint32) bool { return n.held[taskKey{job, slot}] != nil && !returned.Contains(job, slot) }
	for _, start := range report.Started {
		if holds(start.Job, start.Slot) {
			fact.Started = append(fact.Started, start)
		}
	}
	log := outputLog{core: c, node: n}
	for _, chunk := range report.Output {
		if holds(chunk.Job, chunk.Slot) {
			log.append(taskKey{chunk.Job, chunk.Slot}, chunk.Stream, chunk.Data)
		}
	}
	ended := make(map[taskKey]bool, len(report.Results))
	for _, result := range report.Results {
		if task := (taskKey{result.Job, result.Slot}); holds(task.job, task.slot) && !ended[task] {
			ended[task] = true
			result.Output, result.Next = log.close(task), verdict(n.held[task], result)
			fact.Results = append(fact.Results, result)
		}
	}
	fact.Output = log.marks(ended)
	if end := c.effects.Output.End(); end > c.outputEnd {
		fact.OutputEnd = end
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeReported{NodeReported: fact}})
	c.followResults(n, fact.Results)
}

// outputLog appends the blocks of one report, each linked to the previous one of its attempt.
type outputLog struct {
	core   *Core
	node   *node
	newest map[taskKey]int64
	order  []taskKey
}

func (l *outputLog) previous(task taskKey) int64 {
	if position, wrote := l.newest[task]; wrote {
		return position
	}
	return l.node.held[task].job.ledger.peek(task.slot).output
}

func (l *outputLog) append(task taskKey, stream pb.Stream, data []byte) int64 {
	r := l.node.held[task].job.ledger.peek(task.slot)
	block := output.Block{Job: task.job, Slot: task.slot, Attempt: r.attempts, Stream: stream, Previous: l.previous(task), Data: data}
	if r.is(waiting) {
		block.Attempt++
	}
	if l.newest == nil {
		l.newest = map[taskKey]int64{}
	}
	if _, wrote := l.newest[task]; !wrote {
		l.order = append(l.order, task)
	}
	l.newest[task] = l.core.effects.Output.Append(block)
	return l.newest[task]
}

// close tells followers that an unfinished last line is all there is.
func (l *outputLog) close(task taskKey) int64 {
	if l.previous(task) == 0 {
		return 0
	}
	return l.append(task, pb.Stream_STREAM_END, nil)
}

func (l *outputLog) marks(ended map[taskKey]bool) []*pb.OutputMark {
	var marks []*pb.OutputMark
	for _, task := range l.order {
		if !ended[task] {
			marks = append(marks, &pb.OutputMark{Job: task.job, Slot: task.slot, Position: l.newest[task]})
		}
	}
	return marks
}

func interrupted(outcome pb.Outcome) bool {
	return outcome == pb.Outcome_OUTCOME_EVICTED || outcome == pb.Outcome_OUTCOME_LOST
}

// verdict decides what becomes of a task after an attempt.
func verdict(g *group, result *pb.Result) pb.TaskState {
	r, template := g.job.ledger.peek(result.Slot), g.spec.Template
	switch {
	case result.Outcome == pb.Outcome_OUTCOME_EXITED && result.ExitCode == 0:
		return succeeded
	case r.cancelling:
		return cancelled
	case template.AtMostOnce:
		return failed
	case result.Outcome == pb.Outcome_OUTCOME_LOST && r.is(running) && r.losses+1 >= maxLosses:
		return failed
	case interrupted(result.Outcome) || uint32(r.failures) < template.Retries:
		return waiting
	}
	return failed
}

func (c *Core) followResults(n *node, results []*pb.Result) {
	var previous *job
	for _, result := range results {
		j := c.jobs[result.Job-1]
		if !interrupted(result.Outcome) {
			n.pace.add(j, time.Duration(result.Duration), c.now)
		}
		if limit := j.spec.MaxFails; result.Next == failed && limit > 0 && j.tasks[failed] >= int64(limit) {
			c.cancel(j, ranges.Set{j.all()}, fmt.Sprintf("the job reached its limit of %s", text.Count(limit, "failure")), "")
		}
		if j != previous && j.finished != 0 {
			c.forgetContext(j)
		}
		previous = j
	}
	c.cancelDoomed()
}

func (c *Core) applyNodeReported(fact *pb.Fact, reported *pb.NodeReported) error {
	n, err := numbered(c.nodes, "node", reported.Node)
	if err != nil {
		return err
	}
	with := func(job, slot uint32, change func(*group, *record)) {
		if g := n.held[taskKey{job, slot}]; g != nil {
			change(g, g.job.ledger.at(slot))
		} else {
			err = fmt.Errorf("node %d does not hold slot %d of job %d", n.id, slot, job)
		}
	}
	wrote := func(j *job, r *record, position int64) {
		if r.output = position; position != 0 {
			if j.outputStart == 0 {
				j.outputStart = c.outputEnd
			}
			j.outputEnd = reported.OutputEnd
		}
	}
	for _, slots := range reported.Returned {
		for slot := range ranges.From(slots).All() {
			with(slots.Job, slot, func(g *group, r *record) { c.takeBack(n, g, slot, r, fact.Time) })
		}
	}
	for _, start := range reported.Started {
		with(start.Job, start.Slot, func(g *group, r *record) { c.begin(n, g, r, start.Time) })
	}
	for _, mark := range reported.Output {
		with(mark.Job, mark.Slot, func(g *group, r *record) { wrote(g.job, r, mark.Position) })
	}
	for _, result := range reported.Results {
		with(result.Job, result.Slot, func(g *group, r *record) {
			wrote(g.job, r, result.Output)
			c.conclude(n, g, r, result, fact.Time)
		})
	}
	n.sequence, c.outputEnd = max(n.sequence, reported.Sequence), max(c.outputEnd, reported.OutputEnd)
	c.markChanged(n)
	return err
}
