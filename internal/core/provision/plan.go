package provision

import (
	"slices"
	"time"
)

// JoinTimeout is how long a running pilot has to bring its agents.
const JoinTimeout = 15 * time.Minute

// Actions are what a review has decided.
type Actions struct {
	// Keep has the pilots that waiting work counts on. Their idle time starts anew.
	Keep   []*Pilot
	End    []End
	Submit []Submit
}

// End gives a pilot back.
type End struct {
	Pilot *Pilot
	Cause Cause
	// Failed counts against its pool.
	Failed bool
	// Node is the one that is at fault, for FaultyNode.
	Node *Node
}

// Cause is why a pilot ends.
type Cause int

// The causes. The core puts them in words.
const (
	ServerStops Cause = iota + 1
	TurnedOff
	FaultyNode
	NoAgentJoined
	Deserted
	PoolRemoved
	// Outgrown means that the waiting tasks need a fresh pilot.
	Outgrown
	Idle
)

// Submit asks for one more pilot of a pool.
type Submit struct {
	Pool *Pool
	// Avoid has the batch ids of the pool's other pilots, and the hosts of its list that are of no use.
	Avoid []string
}

// A review is one call of Plan, with what it has decided so far.
type review struct {
	View
	Actions
	// unmet is the demand that no pilot covers yet.
	unmet        demand
	gangs        gangDemand
	kept, ending map[*Pilot]bool
}

// Plan gives back the pilots that are of no use, and asks for those that would be.
func Plan(view View) Actions {
	r := &review{View: view, kept: map[*Pilot]bool{}, ending: map[*Pilot]bool{}}
	if len(view.Pools) > 0 {
		r.unmet = view.demand()
		r.reviewGangs()
	}
	r.coverByPilots()
	for _, p := range view.Pilots {
		if p.HasEnded || p.IsForeign {
			continue
		}
		if end := r.endOf(p); end.Cause != 0 {
			end.Pilot = p
			r.End = append(r.End, end)
			r.ending[p] = true
		}
	}
	if !view.IsStopping {
		for _, pool := range view.Pools {
			r.grow(pool)
		}
	}
	return r.Actions
}

// coverByPilots takes off the demand what the pilots that there are will run.
func (r *review) coverByPilots() {
	for _, p := range r.Pilots {
		// Nodes that are about to join, or to come back after a restart, will take their part.
		coming := p.Awaited + len(p.Nodes) - p.ready()
		unmet := r.unmet
		if p.Pool != nil && p.Pool.Spec.Paused && p.Started == 0 {
			// It stays in the queue, and other pools no longer wait for it.
			unmet = slices.Clone(unmet)
		}
		if r.bringsNodes(p) && r.cover(unmet, p.Pool, p.Shape, coming, anyClass) {
			r.keep(p)
		}
	}
	for _, n := range r.Nodes {
		// Workers will take the nodes that are there for them as soon as their head has begun.
		if n.IsReady && r.unmet.coverWorkers(n) {
			r.keep(n.Pilot)
		}
	}
}

// keep accepts nil.
func (r *review) keep(p *Pilot) {
	if p != nil && !r.kept[p] {
		r.kept[p] = true
		r.Keep = append(r.Keep, p)
	}
}

func (v View) since(instant int64) time.Duration { return time.Duration(v.Now - instant) }

// bringsNodes reports whether a pool's pilot may still be counted on for the nodes that it lacks.
func (v View) bringsNodes(p *Pilot) bool {
	if p.Pool == nil || p.HasEnded || p.IsOff {
		return false
	}
	return p.Started == 0 || v.since(p.Started) < JoinTimeout || p.ready() < len(p.Nodes)
}

// currentPilots counts those of a pool that have not ended, and are not about to.
func (r *review) currentPilots(pool *Pool) (count int) {
	for _, p := range r.Pilots {
		hasEnded := p.HasEnded || r.ending[p]
		if p.Pool == pool && !hasEnded && !p.isParked() {
			count++
		}
	}
	return count
}
