package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// While the workspace's disk is full, work is on hold: nothing is placed, no lease runs, and nodes keep their reports.
// What little the server can still store is left for the ways out, which are to cancel, to forget and to stop.

// holdAllowance is how much output may still be stored on the way to a cancelled task's result.
const holdAllowance = 512 << 10

// Hold puts work on hold for a reason, or with "" lets it go on.
func (c *Core) Hold(reason string) {
	c.holdReason = reason
	c.holdAllowance = holdAllowance
	c.lookAtAll = true
	if !c.isOnHold() {
		return
	}
	// What was cancelled a moment before the disk filled must be able to end too.
	for _, j := range c.jobs {
		for _, ending := range j.stillEnding() {
			why := because(ending.cause, ending.reason)
			why.DropsOutput = true
			c.cancel(j, ending.slots, why, "")
		}
	}
}

func (c *Core) isOnHold() bool { return c.holdReason != "" }

// stillEnding lists the tasks that have been cancelled on their nodes, and whose output is still being stored.
func (j *job) stillEnding() (ending []cancellation) {
	if j.held == 0 {
		return nil
	}
	for slot, r := range j.ledger.current {
		if !r.isCancelling() || j.droppingOutput.Contains(slot) {
			continue
		}
		why := j.cancellationOf(slot)
		last := len(ending) - 1
		if last >= 0 && ending[last].cause == why.cause && ending[last].reason == why.reason {
			ending[last].slots.Add(ranges.One(slot))
		} else {
			ending = append(ending, cancellation{ranges.Set{ranges.One(slot)}, why.cause, why.reason})
		}
	}
	return ending
}

// Admit reports whether a report may be taken now. If not, it is to be offered again later.
func (c *Core) Admit(session uint64, report *pb.Report) bool {
	n := c.sessions[session]
	if !c.isOnHold() || n == nil || report.Sequence <= n.sequence {
		return true
	}
	bytes := 0
	for _, chunk := range report.Output {
		if !c.dropsOutput(n, taskKey{chunk.Job, chunk.Slot}) {
			bytes += len(chunk.Data)
		}
	}
	isWayOut := c.isStopping() || c.hasDroppedTasks(n)
	switch {
	case isWayOut && bytes <= c.holdAllowance:
		c.holdAllowance -= bytes
		return true
	case c.isStopping():
		c.removeNode(n, pb.Outcome_OUTCOME_EVICTED, "the server was stopped with no room for its output")
		return true
	}
	return false
}

// dropsOutput is true of a task that the node does not hold too.
func (c *Core) dropsOutput(n *node, task taskKey) bool {
	if n.held.groupOf(task) == nil && n.parts[task] == nil {
		return true
	}
	return c.jobs[task.job-1].droppingOutput.Contains(task.slot)
}

func (c *Core) hasDroppedTasks(n *node) bool {
	for task := range n.held.all {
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
		return err == nil && j.isEnding()
	})
}

func (j *job) isEnding() bool {
	if j.held == 0 || int64(j.held) < j.tasks.unfinished() {
		return false
	}
	for _, r := range j.ledger.current {
		if r.phase.isOnNode() && !r.isCancelling() {
			return false
		}
	}
	return true
}
