package core

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// This file says for how long things were held and booked. Usage, the history and records all go by it.
// A pool's pilot is held from its start to its end, as its batch system counts. Any other node is held while it is up.

// An outage is the time from one server's last fact to the next server's first.
type outage struct{ from, to int64 }

// beforeOutage moves an end that a later server has recorded back to the last fact of the server that saw it alive.
func (c *Core) beforeOutage(alive, end int64) int64 {
	byEnd := func(o outage, when int64) int { return cmp.Compare(o.to, when) }
	i, _ := slices.BinarySearchFunc(c.outages, alive+1, byEnd)
	if i < len(c.outages) && c.outages[i].to <= end {
		return max(alive, c.outages[i].from)
	}
	return end
}

// lastUseOf takes when a node was given up, which for one that was lost with its server is long after.
func (c *Core) lastUseOf(n *node, left int64) int64 {
	return min(c.beforeOutage(max(n.joined, n.heard), left), cmp.Or(n.ends, left))
}

func (c *Core) nodeHeldUntil(n *node, now int64) int64 {
	if n.isGone() {
		return c.lastUseOf(n, n.left)
	}
	return min(now, cmp.Or(n.ends, now))
}

// bookedTime takes an attempt that has started.
func (c *Core) bookedTime(r *record, now int64) int64 {
	switch {
	case !r.hasResult():
		return max(0, c.nodeHeldUntil(c.nodes[r.node-1], now)-r.started)
	case r.ending() == pb.Outcome_OUTCOME_LOST:
		return max(0, min(r.duration, c.nodeHeldUntil(c.nodes[r.node-1], now)-r.started))
	}
	return r.duration
}

// bookedUntil is the end of the bookedTime of an attempt whose result is being applied.
func (c *Core) bookedUntil(r *record, result *pb.Result, n *node) int64 {
	started := cmp.Or(r.started, c.history.now)
	if result.Outcome == pb.Outcome_OUTCOME_LOST {
		return max(started, min(started+result.Duration, c.lastUseOf(n, c.history.now)))
	}
	return started + result.Duration
}

func (p *pilot) isPaidFor() bool { return !p.isAdopted() && p.started != 0 }

// offers has what its agents have offered, and what those that have not joined would have.
func (p *pilot) offers() (joined, absent resource.Amount) {
	// An agent that was given up and has come back is two nodes.
	agents := map[string]bool{}
	for _, n := range p.nodes {
		if !agents[n.agent] {
			agents[n.agent] = true
			joined = joined.Plus(1, n.offer)
		}
	}
	return joined, absent.Plus(max(0, int(p.request.Nodes)-len(agents)), p.shape.Known())
}

func (p *pilot) heldAmount() resource.Amount {
	joined, absent := p.offers()
	return joined.Plus(1, absent)
}

func (c *Core) pilotHeldUntil(p *pilot, now int64) int64 {
	if !p.hasEnded() {
		return now
	}
	alive := p.started
	for _, n := range p.nodes {
		alive = max(alive, n.joined, n.heard)
	}
	return c.beforeOutage(alive, p.ended)
}

// noteNodeHeld tells the history of a node that is joining. It must come before the node is its agent's latest.
func (c *Core) noteNodeHeld(n *node) {
	earlier := c.agents[n.agent]
	isCounted := earlier != nil && earlier.pilot == n.pilot
	switch {
	case n.pool() == nil:
		c.history.add(heldMilliCPUs, n.offer.MilliCPUs, n.joined)
	case n.pilot.isPaidFor() && !n.pilot.hasEnded() && !isCounted:
		c.history.add(heldMilliCPUs, n.offer.MilliCPUs, n.pilot.started)
	}
}

func (c *Core) noteNodeGivenUp(n *node) {
	if n.pool() == nil {
		c.history.add(heldMilliCPUs, -n.offer.MilliCPUs, c.nodeHeldUntil(n, c.history.now))
	}
}

func (c *Core) notePilotGivenUp(p *pilot) {
	if p.isPaidFor() {
		joined, absent := p.offers()
		c.history.add(heldMilliCPUs, absent.MilliCPUs, p.started)
		c.history.add(heldMilliCPUs, -joined.MilliCPUs-absent.MilliCPUs, c.pilotHeldUntil(p, c.history.now))
	}
}
