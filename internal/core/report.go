package core

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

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
	if report.Gauges != nil {
		n.gauges.Add(report.Gauges, c.now)
	}
	if n.silence = 0; report.Sequence <= n.sequence {
		return
	}
	c.record(n, report)
	n.noteVacated(report.Vacated)
	if n.reportedGPUs = report.FreeGpus; report.Leaving != "" {
		n.leaving = report.Leaving
	}
	// An inventory made for an earlier session lacks what was assigned since.
	if report.Inventory.GetSession() == session {
		c.reconcile(n, ranges.TasksFrom(report.Inventory.Held...))
	}
	for _, relay := range report.Relays {
		c.relay(n, relay)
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
	c.repeatCancels(n)
	c.reconcileParts(n, held)
	c.recallIfDraining(n)
	c.sendDeadline(n)
	n.reconciled = true
	c.markChanged(n)
}

func (c *Core) repeatCancels(n *node) {
	unwanted := n.heldWhere(func(task taskKey, g *group) bool { return g.job.ledger.peek(task.slot).cancelling })
	for _, slots := range unwanted.List() {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Cancel{Cancel: slots}})
	}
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
	log := outputLog{core: c}
	for _, chunk := range report.Output {
		if task := (taskKey{chunk.Job, chunk.Slot}); !c.dropsOutput(n, task) && !returned.Contains(task.job, task.slot) {
			log.append(task, chunk)
		}
	}
	var gangs []*placedGang
	fact.Parts = n.partReports(report.Parts)
	for _, said := range fact.Parts {
		placed := n.parts[taskKey{said.Job, said.Slot}].gang
		if gangs = append(gangs, placed); said.Left && placed.present == 1 {
			log.close(placed.taskKey)
		}
	}
	ended := make(map[taskKey]bool, len(report.Results))
	for _, result := range report.Results {
		if task := (taskKey{result.Job, result.Slot}); holds(task.job, task.slot) && !ended[task] {
			ended[task] = true
			result.Output = log.close(task)
			settle(n.held[task], result, n)
			fact.Results = append(fact.Results, result)
		}
	}
	fact.Output = log.marks(ended)
	if end := c.effects.Output.End(); end > c.outputEnd {
		fact.OutputEnd = end
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeReported{NodeReported: fact}})
	for _, result := range fact.Results {
		if !interrupted(result.Outcome) {
			n.pace.add(c.jobs[result.Job-1], time.Duration(result.Duration), c.now)
		}
	}
	c.noteFortune(n, fact.Results)
	c.followResults(fact.Results)
	for _, placed := range gangs {
		if placed.group.job.gangs[placed.slot] == placed {
			c.advance(placed)
		}
	}
}

func (c *Core) followResults(results []*pb.Result) {
	var previous *job
	for _, result := range results {
		j := c.jobs[result.Job-1]
		if limit := j.spec.MaxFails; result.Next == failed && limit > 0 && j.tasks[failed] >= int64(limit) {
			reason := "the job reached its limit of " + text.Count(limit, "failure")
			c.cancel(j, ranges.Set{j.all()}, &pb.TasksCancelled{Cause: pb.CancelCause_CANCEL_CAUSE_MAX_FAILS, Reason: reason}, "")
		}
		if j.cluster != nil {
			c.followCluster(j.cluster, result)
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
	defer n.noteActivity(n.working(), fact.Time)
	with := func(job, slot uint32, change func(*group, *record)) {
		if g := n.held[taskKey{job, slot}]; g != nil {
			change(g, g.job.ledger.at(slot))
		} else {
			err = fmt.Errorf("node %d does not hold slot %d of job %d", n.id, slot, job)
		}
	}
	wrote := func(j *job, slot uint32, r *record, position int64) {
		if r.output = position; position != 0 {
			if j.outputStart == 0 {
				j.outputStart = c.outputEnd
			}
			j.outputEnd = reported.OutputEnd
			j.writers.add(slot)
			c.noteGrowth(j.groupOf(slot), slot)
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
		if p := n.parts[taskKey{mark.Job, mark.Slot}]; p != nil {
			wrote(p.gang.group.job, mark.Slot, p.gang.record(), mark.Position)
		} else {
			with(mark.Job, mark.Slot, func(g *group, r *record) { wrote(g.job, mark.Slot, r, mark.Position) })
		}
	}
	for _, report := range reported.Parts {
		err = cmp.Or(c.applyPartReport(n, report, fact.Time), err)
	}
	for _, result := range reported.Results {
		with(result.Job, result.Slot, func(g *group, r *record) {
			wrote(g.job, result.Slot, r, result.Output)
			c.conclude(n, g, r, result, fact.Time)
		})
	}
	if reported.Served {
		n.pilot.noteService()
	}
	n.sequence, c.outputEnd = max(n.sequence, reported.Sequence), max(c.outputEnd, reported.OutputEnd)
	c.markChanged(n)
	return err
}
