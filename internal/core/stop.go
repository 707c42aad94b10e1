package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Stop starts to give everything back. Running tasks are evicted, and wait for a later server.
func (c *Core) Stop(reason string) {
	if c.isStopping() {
		return
	}
	c.stopReason = reason
	for _, n := range c.liveNodes {
		n.silence = max(n.silence, 0)
		if c.controls(n.pilot) {
			c.orderStop(n.session, reason)
		}
	}
	for _, p := range c.openPilots {
		p.clearAt = 0
	}
	c.reviewPilots()
}

func (c *Core) isStopping() bool { return c.stopReason != "" }

// Stopping is the reason that Stop was given, or "".
func (c *Core) Stopping() string { return c.stopReason }

// Abandon stops waiting for the nodes that have not yet left.
func (c *Core) Abandon() {
	for _, n := range slices.Clone(c.liveNodes) {
		if c.controls(n.pilot) {
			c.removeNode(n, pb.Outcome_OUTCOME_LOST, c.stopReason)
		}
	}
	c.reviewPilots()
}

// GiveUpNodes makes their agents end all tasks and join anew. After facts have been lost, what they hold is not known.
func (c *Core) GiveUpNodes(reason string) {
	for _, n := range slices.Clone(c.liveNodes) {
		c.removeNode(n, pb.Outcome_OUTCOME_LOST, reason)
	}
}

// Stopped reports whether Stop has done all that it can, and describes the pilots that it could not give back.
func (c *Core) Stopped() (isDone bool, left []string) {
	hasNodes := slices.ContainsFunc(c.liveNodes, func(n *node) bool { return c.controls(n.pilot) })
	isWriting := slices.ContainsFunc(c.jobs, func(j *job) bool { return len(j.collection.unwritten) > 0 })
	isDone = !hasNodes && !isWriting
	for _, p := range c.openPilots {
		if !c.controls(p) {
			continue
		}
		if p.isBusy || !p.failedToClear() {
			isDone = false
		}
		left = append(left, p.leftBehindWarning())
	}
	return isDone, left
}

// HasPilots reports whether any pilot may still be in a batch system.
func (c *Core) HasPilots() bool { return len(c.openPilots) > 0 }
