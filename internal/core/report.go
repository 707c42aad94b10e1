package core

import (
	"fmt"
	"time"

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
	n.silence = 0
	if report.Sequence != 0 {
		orders := c.ordersFor(session)
		orders.Acknowledged = max(orders.Acknowledged, report.Sequence)
	}
	if report.Gauges != nil {
		n.gauges.Add(report.Gauges, c.now)
		n.noteGPUUse(report.Gauges.Tasks)
	}
	if isRepeated := report.Sequence <= n.sequence; isRepeated {
		return
	}
	c.takeReport(n, report)
	n.noteVacated(report.Vacated)
	n.freeGPUs = report.FreeGpus
	if report.Leaving != "" {
		n.leavingReason = report.Leaving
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
		c.takeReport(n, &pb.Report{Returned: neverArrived.List()})
	}
	c.repeatCancels(n)
	c.reconcileParts(n, held)
	c.recallIfDraining(n)
	c.sendDeadline(n)
	n.isReconciled = true
	c.markChanged(n)
}

func (c *Core) repeatCancels(n *node) {
	unwanted := n.heldWhere(isCancelling)
	for _, slots := range unwanted.List() {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Cancel{Cancel: slots}})
	}
}

// takeReport stores a report, and takes the steps that it calls for.
func (c *Core) takeReport(n *node, report *pb.Report) {
	fact, gangs := c.reportAsFact(n, report)
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeReported{NodeReported: fact}})
	for _, result := range fact.Results {
		if !isInterruption(result.Outcome) {
			n.pace.add(c.jobs[result.Job-1], time.Duration(result.Duration), c.now)
		}
	}
	c.recordFailureStreak(n, fact.Results)
	for _, returned := range fact.Returned {
		if j := c.jobs[returned.Job-1]; j.spec.FinishRunning {
			c.cancelAtMaxFails(j)
		}
	}
	c.handleResults(fact.Results)
	for _, placed := range gangs {
		if !placed.hasEnded() {
			c.advanceGang(placed)
		}
	}
}

// reportAsFact leaves out what is said of tasks that the node does not hold. It also appends the report's output to the
// log, and returns the gangs that the report concerns.
func (c *Core) reportAsFact(n *node, report *pb.Report) (fact *pb.NodeReported, gangs []*placedGang) {
	returned := n.queuedAmong(report.Returned)
	fact = &pb.NodeReported{Node: n.id, Sequence: report.Sequence, Returned: returned.List()}
	holds := func(task taskKey) bool { return n.held.groupOf(task) != nil && !returned.Contains(task.job, task.slot) }
	for _, start := range report.Started {
		if holds(taskKey{start.Job, start.Slot}) {
			fact.Started = append(fact.Started, start)
		}
	}
	log := outputLog{core: c}
	for _, chunk := range report.Output {
		task := taskKey{chunk.Job, chunk.Slot}
		if !c.dropsOutput(n, task) && !returned.Contains(task.job, task.slot) {
			log.append(task, chunk)
		}
	}
	fact.Parts = n.ownPartReports(report.Parts)
	for _, partReport := range fact.Parts {
		placed := n.parts[taskKey{partReport.Job, partReport.Slot}].gang
		gangs = append(gangs, placed)
		if partReport.Left && placed.present == 1 {
			log.close(placed.taskKey)
		}
	}
	fact.Results = make([]*pb.Result, 0, len(report.Results))
	for _, result := range report.Results {
		task := taskKey{result.Job, result.Slot}
		g := n.held.groupOf(task)
		if g == nil || returned.Contains(task.job, task.slot) {
			continue
		}
		if r := g.job.ledger.at(task.slot); r.marks&resultTaken == 0 {
			r.marks |= resultTaken
			result.Output = log.close(task)
			c.addVerdict(g, result, n)
			fact.Results = append(fact.Results, result)
		}
	}
	fact.Output = log.marks()
	if end := c.effects.Output.End(); end > c.outputEnd {
		fact.OutputEnd = end
	}
	return fact, gangs
}

func (n *node) queuedAmong(tasks []*pb.Slots) ranges.Tasks {
	if len(tasks) == 0 {
		return nil
	}
	named := ranges.TasksFrom(tasks...)
	return n.heldWhere(func(task taskKey, g *group) bool {
		return named.Contains(task.job, task.slot) && isQueued(task, g)
	})
}

// handleResults sees to what ended attempts mean for other tasks.
func (c *Core) handleResults(results []*pb.Result) {
	for _, result := range results {
		j := c.jobs[result.Job-1]
		mayWaitAgain := result.Next == waiting || result.Outcome == 0
		if result.Next == failed || mayWaitAgain && j.spec.FinishRunning {
			c.cancelAtMaxFails(j)
		}
		c.learnMemory(j, result)
		if j.cluster != nil {
			c.handleClusterResult(j.cluster, result)
		}
		if j.finished != 0 {
			c.forgetContext(j)
		}
	}
	c.cancelDependents()
}

func (c *Core) applyNodeReported(fact *pb.Fact, reported *pb.NodeReported) error {
	n, err := numbered(c.nodes, "node", reported.Node)
	if err != nil {
		return err
	}
	defer n.noteActivity(n.isWorking(), fact.Time)
	if err := c.applyStarts(n, reported, fact.Time); err != nil {
		return err
	}
	if err := c.applyOutputMarks(n, reported); err != nil {
		return err
	}
	if err := c.applyEnds(n, reported, fact.Time); err != nil {
		return err
	}
	if reported.Served {
		n.pilot.noteService()
	}
	if reported.Sequence != 0 {
		n.heard = max(n.heard, fact.Time)
	}
	n.sequence = max(n.sequence, reported.Sequence)
	c.outputEnd = max(c.outputEnd, reported.OutputEnd)
	c.markChanged(n)
	return nil
}

func (n *node) groupOf(job, slot uint32) (*group, error) {
	if g := n.held.groupOf(taskKey{job, slot}); g != nil {
		return g, nil
	}
	return nil, fmt.Errorf("node %d does not hold slot %d of job %d", n.id, slot, job)
}

// applyStarts also applies what was returned unstarted.
func (c *Core) applyStarts(n *node, reported *pb.NodeReported, when int64) error {
	for _, slots := range reported.Returned {
		for slot := range ranges.From(slots).All() {
			g, err := n.groupOf(slots.Job, slot)
			if err != nil {
				return err
			}
			c.taskReturned(n, g, slot, when)
		}
	}
	for _, start := range reported.Started {
		g, err := n.groupOf(start.Job, start.Slot)
		if err != nil {
			return err
		}
		r := g.job.ledger.at(start.Slot)
		c.taskStarted(n, g, r, start.Time)
		g.setBooked(r, true)
		c.recount(g)
	}
	return nil
}

func (c *Core) applyOutputMarks(n *node, reported *pb.NodeReported) error {
	for _, mark := range reported.Output {
		if p := n.parts[taskKey{mark.Job, mark.Slot}]; p != nil {
			c.noteOutput(p.gang.group, mark.Slot, mark.Position, reported.OutputEnd)
			continue
		}
		g, err := n.groupOf(mark.Job, mark.Slot)
		if err != nil {
			return err
		}
		c.noteOutput(g, mark.Slot, mark.Position, reported.OutputEnd)
	}
	return nil
}

func (c *Core) applyEnds(n *node, reported *pb.NodeReported, when int64) error {
	for _, report := range reported.Parts {
		if err := c.applyPartReport(n, report, when); err != nil {
			return err
		}
	}
	for _, result := range reported.Results {
		g, err := n.groupOf(result.Job, result.Slot)
		if err != nil {
			return err
		}
		c.noteOutput(g, result.Slot, result.Output, reported.OutputEnd)
		c.taskEnded(n, g, result, when)
	}
	return nil
}
