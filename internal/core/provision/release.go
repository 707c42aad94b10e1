package provision

import (
	"slices"
	"time"
)

const (
	// SettleTime is how long a pilot must be idle to be sure that no task is on its way.
	SettleTime = time.Second
	// desertedTime is how long an allocation of the user's own is kept with no nodes: its agents give up after as long.
	desertedTime = 30 * time.Minute
)

// endOf has no Cause for a pilot that stays.
func (r *review) endOf(p *Pilot) End {
	switch {
	case p.isWorking() || p.isParked():
		return End{}
	case r.IsStopping && len(p.Nodes) == 0:
		return End{Cause: ServerStops}
	case p.IsOff && len(p.Nodes) == 0:
		return End{Cause: TurnedOff}
	case p.Joined == 0 && p.Started != 0 && r.since(p.Started) > JoinTimeout:
		return End{Cause: NoAgentJoined, Failed: true}
	}
	if n := r.spoilingNode(p); n != nil {
		// A listed host that gets a new try has not failed anew.
		return End{Cause: FaultyNode, Node: n, Failed: len(p.Spec.Hosts) == 0}
	}
	return End{Cause: r.causeToGiveBack(p)}
}

// spoilingNode returns a faulty node for which a pool's pilot is of no use, or nil.
func (r *review) spoilingNode(p *Pilot) *Node {
	faulty := slices.IndexFunc(p.Nodes, func(n *Node) bool { return n.IsFaulty })
	if p.Pool == nil || p.Awaited > 0 || faulty < 0 {
		return nil
	}
	if r.gangs.replace[p] || !p.hasNode(func(n *Node) bool { return !n.IsFaulty }) {
		return p.Nodes[faulty]
	}
	return nil
}

// causeToGiveBack is for a sound pilot that has no work.
func (r *review) causeToGiveBack(p *Pilot) Cause {
	idle := r.since(p.IdleSince)
	if r.kept[p] {
		idle = 0
	}
	switch {
	case p.Pool == nil && len(p.Nodes) == 0 && idle > desertedTime:
		return Deserted
	case p.Pool == nil:
		return 0
	case p.Pool.IsRemoved:
		return PoolRemoved
	case idle < SettleTime:
		return 0
	}
	pool := p.Pool.Spec
	hasIdledOut := idle >= time.Duration(pool.Idle)
	// One that has done nothing waits its idle time, or a pool whose pilots all disappoint would buy without pause.
	mayBeReplaced := p.HasServed || p.isOutdated() || hasIdledOut
	if mayBeReplaced && (r.gangs.replace[p] || r.isOutgrown(p)) {
		return Outgrown
	}
	isEmpty := len(p.Nodes) == 0 && p.Awaited == 0
	if hasIdledOut && (pool.Paused || isEmpty || r.currentPilots(p.Pool) > int(pool.MinPilots)) {
		return Idle
	}
	return 0
}

// isOutgrown reports whether tasks wait that a fresh pilot of the pool could hold, and this one cannot.
func (r *review) isOutgrown(p *Pilot) bool {
	beyond := slices.DeleteFunc(slices.Clone(r.unmet), func(w want) bool {
		return p.hasNode(func(n *Node) bool { return !n.IsFaulty && n.Suits(w.class, r.Now) })
	})
	return p.ready() > 0 && r.cover(beyond, p.Pool, p.Pool.Shape, 1, r.bestFor(p.Pool))
}
