package core

import (
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A rehearsal makes a change on a state that has been replayed only for that, and is then thrown away. So what it
// counts is decided by the very code that decides the change.

// Reach is all the tasks that a cancel or a retry changes, in the end.
type Reach struct {
	// Tasks counts them, and Later those of them that only come after the ones that were named.
	Tasks, Later int64
	// LaterJobs have the Later tasks.
	LaterJobs []uint32
}

// RehearseCancel spoils the state.
func (c *Core) RehearseCancel(request *pb.ChangeRequest) (Reach, error) {
	return c.rehearse(cancelled, func() (*pb.ChangeResponse, error) {
		response, err := c.Cancel(request)
		c.playOutCancels()
		return response, err
	})
}

// RehearseRetry spoils the state.
func (c *Core) RehearseRetry(request *pb.ChangeRequest) (Reach, error) {
	return c.rehearse(waiting, func() (*pb.ChangeResponse, error) { return c.Retry(request) })
}

// rehearse counts the tasks that a change puts into a state.
func (c *Core) rehearse(state pb.TaskState, change func() (*pb.ChangeResponse, error)) (reach Reach, _ error) {
	c.isServing = true
	c.effects.Output.Position = c.outputEnd
	if state == cancelled {
		// What an earlier cancel has yet to end is not this one's doing.
		c.endCancelledAttempts()
		c.effects.Facts = nil
	}
	before := make([]int64, len(c.jobs))
	for i, j := range c.jobs {
		before[i] = j.tasks[state]
	}
	response, err := change()
	if err != nil {
		return reach, err
	}
	for i, j := range c.jobs {
		changed := max(0, j.tasks[state]-before[i])
		reach.Tasks += changed
		if j.id == response.Job {
			changed -= response.Tasks
		}
		if changed > 0 {
			reach.Later += changed
			reach.LaterJobs = append(reach.LaterJobs, j.id)
		}
	}
	return reach, nil
}

// playOutCancels brings about now what would take its time: tasks on nodes have to end, and what comes after a whole
// step or job is cancelled only when the rest of that has run.
func (c *Core) playOutCancels() {
	doomedJobs, doomedGroups := map[*job]bool{}, map[*group]bool{}
	for len(c.effects.Facts) > 0 {
		c.endCancelledAttempts()
		facts := c.effects.Facts
		c.effects.Facts = nil
		for _, fact := range facts {
			tasks := fact.GetTasksCancelled().GetTasks()
			if len(tasks.GetSpans()) == 0 {
				continue
			}
			j := c.jobs[tasks.Job-1]
			for g := range j.setsByGroup(ranges.From(tasks)) {
				if !doomedGroups[g] {
					doomedGroups[g] = true
					c.failedGroups = append(c.failedGroups, g)
				}
			}
			// A cluster that is stopped has not failed.
			if !doomedJobs[j] && j.cluster == nil {
				doomedJobs[j] = true
				c.failedJobs = append(c.failedJobs, j)
			}
		}
		c.cancelDependents()
	}
}

// endCancelledAttempts answers for the nodes that have been told to end tasks.
func (c *Core) endCancelledAttempts() {
	for _, n := range c.liveNodes {
		report := &pb.Report{}
		for id, slots := range n.heldWhere(isCancelling) {
			for slot := range slots.All() {
				result := &pb.Result{Job: id, Slot: slot, Outcome: pb.Outcome_OUTCOME_CANCELLED, ExitCode: -1}
				report.Results = append(report.Results, result)
			}
		}
		for _, p := range n.partsInOrder() {
			if p.gang.record().isCancelling() {
				report.Parts = append(report.Parts, &pb.PartReport{Job: p.gang.job, Slot: p.gang.slot, Left: true})
			}
		}
		if len(report.Results)+len(report.Parts) > 0 {
			c.takeReport(n, report)
		}
	}
	// Those that share a --stdout file end only once that is written.
	for _, update := range c.Collect(func(uint32, int) bool { return true }) {
		c.Written(update.Job, update.Ended, "")
	}
}

func isCancelling(task taskKey, g *group) bool { return g.job.ledger.peek(task.slot).isCancelling() }

// hasLaterWork reports whether a change to some of the job's tasks may reach others.
func (j *job) hasLaterWork() bool {
	return len(j.groups) > 1 || len(j.dependents)+len(j.followers)+len(j.laterSteps()) > 0
}
