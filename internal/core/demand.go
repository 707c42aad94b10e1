package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// joinTime is how long a running pilot has to bring its agents.
	joinTime = 15 * time.Minute
	// settleTime is how long a pilot must be idle to be sure that no task is on its way.
	settleTime = time.Second
	// desertedTime is how long an adopted allocation is kept with no nodes: its agents give up after as long.
	desertedTime = 30 * time.Minute
	mostDemand   = 1 << 24
)

// A want is tasks that could run now, and have no room. Gangs are seen to by reviewGangs.
type want struct {
	class *class
	tasks int
}

type demand []want

// demand relies on a pass of schedule over all nodes.
func (c *Core) demand() demand {
	var wants demand
	for _, class := range c.active {
		tasks := class.backlog(mostDemand)
		for i := 0; i < len(c.liveNodes) && class.queued > 0; i++ {
			tasks += max(0, c.liveNodes[i].shareOf(class).ahead())
		}
		// Workers are of no use without a head.
		if cl := class.cluster; cl != nil && cl.head().held == 0 && c.unfit(cl.head().class) != "" {
			continue
		}
		if tasks > 0 && !class.spans() {
			wants = append(wants, want{class, tasks})
		}
	}
	return wants
}

// cover takes off what so many nodes would hold, and reports whether they would be of any use.
func (c *Core) cover(d demand, pool *pool, s *shape, nodes int) (useful bool) {
	left := float64(nodes)
	for i := 0; i < len(d) && left > 0; i++ {
		if w := &d[i]; w.tasks > 0 && s.lack(w.class) == "" && c.offers(pool, s, w.class) {
			each := float64(w.class.capacity(s.offer))
			held := min(float64(w.tasks), math.Floor(left*each+1e-6))
			// A head shares its node with a worker.
			if w.tasks, useful = w.tasks-int(held), useful || held > 0; !w.class.isHead() {
				left -= held / each
			}
		}
	}
	return useful
}

func (d demand) coverWorkers(n *node) bool {
	for i, w := range d {
		awaitsHead := w.class.cluster != nil && !w.class.isHead() && w.class.cluster.notice == nil && w.class.cluster.head().held > 0
		if awaitsHead && (w.class.pool == "" || w.class.pool == n.poolName()) {
			if held := min(w.tasks, w.class.capacity(n.offer)); held > 0 {
				d[i].tasks -= held
				return true
			}
		}
	}
	return false
}

// reviewPilots gives back the pilots that are of no use, and asks for those that would be.
func (c *Core) reviewPilots() {
	var unmet demand
	var forGangs gangDemand
	if len(c.pools) > 0 {
		unmet, forGangs = c.demand(), c.reviewGangs()
	}
	for _, p := range c.currentPilots() {
		// Nodes that are about to join, or to come back after a restart, will take their part.
		if coming := p.awaited() + p.live() - p.ready(); p.pool != nil && p.off == nil && c.stillComing(p) {
			if c.cover(unmet, p.pool, p.shape, coming) {
				p.idleSince = c.now
			}
		}
	}
	for _, n := range c.liveNodes {
		// Workers will take the nodes that are there for them as soon as their head has started.
		if n.reconciled && unmet.coverWorkers(n) && n.pilot != nil {
			n.pilot.idleSince = c.now
		}
	}
	for _, p := range c.currentPilots() {
		if failed, reason := c.reasonToEnd(p, unmet, forGangs.replace[p]); reason != "" && c.controls(p) {
			c.endPilot(p, failed, reason)
		}
	}
	for _, p := range c.openPilots {
		c.clearIfDue(p)
	}
	if !c.settings.Temporary && c.stopping == "" {
		for _, pool := range c.poolsInOrder() {
			c.grow(pool, unmet, forGangs.grow[pool])
		}
	}
}

func (c *Core) stillComing(p *pilot) bool {
	return p.started == 0 || c.since(p.started) < joinTime || p.ready() < p.live()
}

func (c *Core) reasonToEnd(p *pilot, unmet demand, inGangsWay bool) (failed bool, reason string) {
	faulty := slices.IndexFunc(p.nodes, func(n *node) bool { return n.faulty && n.gone == "" })
	switch {
	case p.working() || p.parked():
		return false, ""
	case c.stopping != "" && p.live() == 0:
		return false, c.stopping
	case p.off != nil && p.live() == 0:
		return false, offReason
	case p.pool != nil && p.awaited() == 0 && faulty >= 0 && (inGangsWay || p.countNodes(func(n *node) bool { return !n.faulty }) == 0):
		// A host that gets a new try has not failed anew.
		return len(p.spec.Hosts) == 0, fmt.Sprintf("node %s: %s", p.nodes[faulty].info.GetName(), p.nodes[faulty].drained)
	case len(p.nodes) == 0 && p.started != 0 && c.since(p.started) > joinTime:
		return true, "no agent joined within " + units.FormatTime(joinTime) + "\n" + cmp.Or(p.note, "it wrote no messages")
	}
	return false, c.reasonToGiveBack(p, unmet, inGangsWay)
}

// reasonToGiveBack is for a sound pilot that has no work.
func (c *Core) reasonToGiveBack(p *pilot, unmet demand, inGangsWay bool) string {
	idle := c.since(p.idleSince)
	switch {
	case p.pool == nil && p.live() == 0 && idle > desertedTime:
		return "all its nodes are gone"
	case p.pool == nil || idle < settleTime && !p.pool.removed:
		return ""
	case p.pool.removed:
		return "its pool was removed"
	}
	current, _ := c.countPilots(p.pool)
	// One that has done nothing waits its idle time, or a pool whose pilots all disappoint would buy without pause.
	if (p.served || p.shape != p.pool.shape || idle >= time.Duration(p.pool.spec.Idle)) && (inGangsWay || c.outgrown(p, unmet)) {
		return "the waiting tasks need a fresh pilot"
	}
	if idle >= time.Duration(p.pool.spec.Idle) && (current > int(p.pool.spec.MinPilots) || p.pool.spec.Paused || p.live() == 0 && p.awaited() == 0) {
		return "idle for " + units.FormatTime(max(time.Duration(p.pool.spec.Idle), settleTime))
	}
	return ""
}

// outgrown reports whether tasks wait that a fresh pilot of the pool could hold, and this one cannot.
func (c *Core) outgrown(p *pilot, unmet demand) bool {
	beyond := slices.DeleteFunc(slices.Clone(unmet), func(w want) bool {
		return p.countNodes(func(n *node) bool { return !n.faulty && c.suits(n, w.class) }) > 0
	})
	return p.ready() > 0 && c.cover(beyond, p.pool, p.pool.shape, 1)
}

// countPilots returns how many of the pool's pilots have not ended, and how many its batch system may still hold.
func (c *Core) countPilots(pool *pool) (current, open int) {
	for _, p := range c.openPilots {
		if p.pool == pool && !p.parked() {
			if open++; p.ended == 0 {
				current++
			}
		}
	}
	return current, open
}

// grow submits one pilot at a time, so that a pool that cannot submit fails once, not once for each pilot.
func (c *Core) grow(pool *pool, unmet demand, forGangs bool) {
	current, open := c.countPilots(pool)
	if pool.spec.Paused || open >= int(pool.spec.MaxPilots) || c.now < pool.retryAt() {
		return
	}
	var others []string
	busy, anyHost := false, forGangs || current < int(pool.spec.MinPilots)
	if !anyHost {
		others = c.unwantedHosts(pool, unmet)
	}
	for _, p := range c.openPilots {
		if p.pool == pool {
			busy, others = busy || p.busy, append(others, p.batchID)
		}
	}
	if hosts := pool.spec.Hosts; hosts != nil && !slices.ContainsFunc(hosts, func(host string) bool { return !slices.Contains(others, host) }) {
		return
	}
	if !c.cover(unmet, pool, pool.shape, int(pool.spec.Nodes)) && !anyHost || busy {
		return
	}
	p := c.requestPilot("", &pb.PilotRequested{Pool: pool.spec.Name, System: pool.spec.System, Nodes: pool.spec.Nodes})
	p.busy = true
	c.effects.Batch = append(c.effects.Batch, BatchOrder{PilotRef: p.ref(), Submit: true, Others: others})
}
