package provision

import (
	"slices"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// mostGangsForeseen bounds how many waiting gangs of a class one review finds nodes for.
const mostGangsForeseen = 256

// A candidate is a node that a gang could have: one that has joined, one that a pilot will bring, or one that a pool
// could ask for. It is comparable, and the same for each class.
type candidate struct {
	node *Node
	// number tells apart the nodes that one pilot will bring.
	pilot  *Pilot
	number int
	pool   *Pool
}

func (c candidate) offer() resource.Amount {
	switch {
	case c.node != nil:
		return c.node.Offer
	case c.pilot != nil:
		return c.pilot.Shape.Offer
	}
	return c.pool.Shape.Offer
}

func emptyRooms(candidates []candidate) []gang.Room {
	rooms := make([]gang.Room, len(candidates))
	for i, c := range candidates {
		rooms[i] = gang.EmptyRoom(c.offer())
	}
	return rooms
}

func couldHold(candidates []candidate, class *sched.Class) bool {
	return class.Gang.Plan(emptyRooms(candidates)) != nil
}

// present lists the nodes that have joined or are on their way.
func (v View) present(class *sched.Class) (candidates []candidate) {
	for _, n := range v.Nodes {
		if n.IsOpen && n.Admits(class, v.Now) {
			candidates = append(candidates, candidate{node: n, pilot: n.Pilot})
		}
	}
	for _, p := range v.Pilots {
		if p.IsForeign || !v.bringsNodes(p) || !v.admits(p.Pool, p.Shape, class) {
			continue
		}
		for number := range p.Awaited {
			candidates = append(candidates, candidate{pilot: p, number: number})
		}
	}
	return candidates
}

// admits reports whether nodes of that pool and shape would admit a class, whatever its needs.
func (v View) admits(pool *Pool, shape *Shape, class *sched.Class) bool {
	hasTime := shape.timeLeft() > class.LeastTime(shape.timeLeft())
	return !pool.IsRemoved && hasTime && pool.isOpenTo(shape, class, v.Now)
}

// further lists the nodes of so many more pilots of a pool, as far as one gang could use them.
func (v View) further(pool *Pool, pilots int, class *sched.Class) []candidate {
	if !v.admits(pool, pool.Shape, class) {
		return nil
	}
	nodes := max(0, min(pilots*int(pool.Spec.Nodes), class.Gang.Size()))
	return slices.Repeat([]candidate{{pool: pool}}, nodes)
}

func (v View) withFurther(present []candidate, class *sched.Class, isUsable func(*Pool) bool) []candidate {
	candidates := slices.Clip(present)
	for _, pool := range v.Pools {
		if !pool.Spec.Paused && isUsable(pool) {
			candidates = append(candidates, v.further(pool, int(pool.Spec.MaxPilots)-v.OpenPilots(pool), class)...)
		}
	}
	return candidates
}

// gangDemand is what waiting gangs want of the pools.
type gangDemand struct {
	grow map[*Pool]bool
	// replace has idle pilots that keep their pool from getting one that a gang could use.
	replace map[*Pilot]bool
	// promised is what the gangs that were reviewed so far will take.
	promised map[candidate]resource.Amount
}

// reviewGangs also keeps the pilots that waiting gangs count on.
func (r *review) reviewGangs() {
	r.gangs = gangDemand{map[*Pool]bool{}, map[*Pilot]bool{}, map[candidate]resource.Amount{}}
	for _, class := range r.Classes {
		if !class.Spans() || class.Backlog(1) == 0 {
			continue
		}
		present := r.present(class)
		// A pool that has just failed, or that the gang would waste, is counted on only if the others will not do.
		all := r.withFurther(present, class, func(p *Pool) bool { return r.Now >= p.RetryAt && r.bestFor(p)(class) })
		if !couldHold(all, class) {
			all = r.withFurther(present, class, func(*Pool) bool { return true })
		}
		if couldHold(all, class) {
			r.foresee(class, all, len(present))
		} else {
			r.replaceWornPilots(class, all)
		}
	}
}

// replaceWornPilots finds those that have lost a node or run short of time, if fresh ones would let the gang run.
func (r *review) replaceWornPilots(class *sched.Class, candidates []candidate) {
	usefulNodes := map[*Pilot]int{}
	for _, c := range candidates {
		usefulNodes[c.pilot]++
	}
	var worn []*Pilot
	for _, p := range r.Pilots {
		isReplaceable := p.Pool != nil && !p.Pool.Spec.Paused && p.ready() > 0 && r.admits(p.Pool, p.Pool.Shape, class)
		if isReplaceable && (usefulNodes[p] < int(p.Pool.Spec.Nodes) || p.isOutdated()) {
			worn = append(worn, p)
		}
	}
	isWorn := func(c candidate) bool { return slices.Contains(worn, c.pilot) }
	candidates = slices.DeleteFunc(slices.Clone(candidates), isWorn)
	for _, p := range worn {
		candidates = append(candidates, r.further(p.Pool, 1, class)...)
	}
	if !couldHold(candidates, class) {
		return
	}
	for _, p := range worn {
		r.gangs.replace[p] = true
	}
}

// foresee plans a class's gangs on the first so many candidates, until one needs the others.
func (r *review) foresee(class *sched.Class, candidates []candidate, present int) {
	free := emptyRooms(candidates)
	for i, c := range candidates[:present] {
		left := c.offer().Plus(-1, r.gangs.promised[c])
		if c.node != nil {
			left = left.Plus(-1, c.node.Used)
		}
		free[i] = gang.EmptyRoom(left)
	}
	for range class.Backlog(mostGangsForeseen) {
		if parts := class.Gang.Plan(free[:present]); parts != nil {
			r.promise(class, parts, candidates, free)
			continue
		}
		// It takes new nodes where there are any, and else waits for busy ones.
		parts := class.Gang.Plan(free)
		if parts == nil {
			parts = class.Gang.Plan(emptyRooms(candidates))
		}
		r.promise(class, parts, candidates, free)
		return
	}
}

func (r *review) promise(class *sched.Class, parts []gang.Part, candidates []candidate, free []gang.Room) {
	for _, part := range parts {
		c := candidates[part.Room]
		if c.pool != nil {
			r.gangs.grow[c.pool] = true
			continue
		}
		r.keep(c.pilot)
		free[part.Room], _ = class.Gang.Take(free[part.Room], part.Counts)
		r.gangs.promised[c] = r.gangs.promised[c].Plus(1, class.Gang.Need(part.Counts))
	}
}

// Supply is the most that a gang could ever have.
type Supply struct {
	IsEnough bool
	// If it is not enough, these are the nodes of no pool that admit the gang, the most of each resource that one of
	// them has, and the pools that admit it.
	Nodes   int
	Largest resource.Amount
	Pools   []*Pool
}

// SupplyFor is for a gang, which may take nodes from several pilots and pools.
func (v View) SupplyFor(class *sched.Class) (supply Supply) {
	candidates := v.present(class)
	if couldHold(candidates, class) {
		return Supply{IsEnough: true}
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.pilot != nil && c.pilot.Pool != nil })
	for _, c := range candidates {
		supply.Nodes++
		supply.Largest = supply.Largest.Max(c.offer())
	}
	for _, pool := range v.Pools {
		if further := v.further(pool, int(pool.Spec.MaxPilots), class); further != nil {
			candidates = append(candidates, further...)
			supply.Pools = append(supply.Pools, pool)
		}
	}
	supply.IsEnough = couldHold(candidates, class)
	return supply
}
