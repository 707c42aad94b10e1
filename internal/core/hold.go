package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// While the workspace's disk is full, work is on hold: nothing is placed, no lease runs, and nodes keep their reports. What
// little the server can still store is left for the ways out, which are to cancel, to forget and to stop.

// holdAllowance is how much output may still be stored on the way to a cancelled task's result.
const holdAllowance = 512 << 10

// Hold puts work on hold for a reason, or with "" lets it go on.
func (c *Core) Hold(reason string) {
	c.hold, c.allowance, c.lookAtAll = reason, holdAllowance, true
	if reason == "" {
		return
	}
	// What was cancelled a moment before the disk filled must be able to end too.
	for _, j := range c.jobs {
		for _, earlier := range slices.Clone(j.cancellations) {
			if ending := j.stillEnding(earlier.slots); len(ending) > 0 {
				c.cancel(j, ending, &pb.TasksCancelled{Cause: earlier.cause, Reason: earlier.reason, DropsOutput: true}, "")
			}
		}
	}
}

// stillEnding lists those of the slots that have been cancelled on their nodes, and whose output is still being stored.
func (j *job) stillEnding(slots ranges.Set) (ending ranges.Set) {
	if j.held == 0 {
		return nil
	}
	for slot, r := range j.ledger.current {
		if r.cancelling && r.outcome == 0 && slots.Contains(slot) && !j.droppingOutput.Contains(slot) {
			ending.Add(ranges.One(slot))
		}
	}
	return ending
}

// Admit reports whether a report may be taken now. If not, it is to be offered again later.
func (c *Core) Admit(session uint64, report *pb.Report) bool {
	n := c.sessions[session]
	if c.hold == "" || n == nil || report.Sequence <= n.sequence {
		return true
	}
	bytes := 0
	for _, chunk := range report.Output {
		if !c.dropsOutput(n, taskKey{chunk.Job, chunk.Slot}) {
			bytes += len(chunk.Data)
		}
	}
	switch {
	case bytes <= c.allowance && (c.stopping != "" || c.hasDroppedTasks(n)):
		c.allowance -= bytes
		return true
	case c.stopping != "":
		c.removeNode(n, pb.Outcome_OUTCOME_EVICTED, "the server was stopped with no room for its output")
		return true
	}
	return false
}

// dropsOutput is true of a task that the node does not hold too.
func (c *Core) dropsOutput(n *node, task taskKey) bool {
	if n.held[task] == nil && n.parts[task] == nil {
		return true
	}
	return c.jobs[task.job-1].droppingOutput.Contains(task.slot)
}

func (c *Core) hasDroppedTasks(n *node) bool {
	for task := range n.held {
		if c.dropsOutput(n, task) {
			return true
		}
	}
	return slices.ContainsFunc(n.partsInOrder(), func(p *part) bool { return c.dropsOutput(n, p.gang.taskKey) })
}

// Ending reports whether any of the jobs has been cancelled, and waits only for its tasks to exit.
func (c *Core) Ending(ids []uint32) bool {
	return slices.ContainsFunc(ids, func(id uint32) bool {
		j, err := numbered(c.jobs, "job", id)
		if err != nil || j.held == 0 || int64(j.held) < j.tasks.unfinished() {
			return false
		}
		for _, r := range j.ledger.current {
			if (r.is(waiting) || r.is(running)) && r.outcome == 0 && !r.cancelling {
				return false
			}
		}
		return true
	})
}
