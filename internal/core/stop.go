package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Stop starts to give everything back. Running tasks are evicted, and wait for a later server.
func (c *Core) Stop(reason string) {
	if c.stopping != "" {
		return
	}
	c.stopping = reason
	for _, n := range c.liveNodes {
		if n.silence = max(n.silence, 0); c.controls(n.pilot) {
			c.order(n.session, &pb.Order{Kind: &pb.Order_Stop{Stop: reason}})
		}
	}
	for _, p := range c.openPilots {
		p.clearAt = 0
	}
	c.reviewPilots()
}

// Abandon stops waiting for the nodes that have not yet left.
func (c *Core) Abandon() {
	for _, n := range slices.Clone(c.liveNodes) {
		if c.controls(n.pilot) {
			c.removeNode(n, pb.Outcome_OUTCOME_LOST, c.stopping)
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
func (c *Core) Stopped() (done bool, left []string) {
	done = !slices.ContainsFunc(c.liveNodes, func(n *node) bool { return c.controls(n.pilot) })
	done = done && !slices.ContainsFunc(c.jobs, func(j *job) bool { return len(j.collection.unwritten) > 0 })
	for _, p := range c.openPilots {
		if c.controls(p) {
			done = done && p.ended != 0 && !p.busy && p.note != ""
			left = append(left, p.notGivenBack())
		}
	}
	return done, left
}

// HasPilots reports whether any pilot may still be in a batch system.
func (c *Core) HasPilots() bool { return len(c.openPilots) > 0 }

func (p *pilot) notGivenBack() string {
	return fmt.Sprintf("pilot %d (%s job %s, named %s) has not been given back: %s",
		p.id, p.request.System, p.batchID, p.request.Tag, cmp.Or(p.note, "`muster down` tries again"))
}

// Stopping is the reason that Stop was given, or "".
func (c *Core) Stopping() string { return c.stopping }
