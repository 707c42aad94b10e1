package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A gang is assigned only when all its room is free, so it never has some while it waits for the rest, and no two can
// deadlock. Until then it holds room as any task does.

// mostFailedGangs bounds the plans that come to nothing in a pass that is no review.
const mostFailedGangs = 8

// placeGang reports whether a queue's next gang has got its places.
func (p *pass) placeGang(q *Queue) bool {
	c := q.Class
	places := p.planGang(q)
	if places == nil {
		return false
	}
	if len(c.holds) > 0 {
		p.release(c.holds[0])
	}
	for _, place := range places {
		r := p.see(place.Node)
		r.book(c.Gang, place.Counts)
		r.newParts = append(r.newParts, Running{Started: p.Now, Need: c.Gang.Need(place.Counts), Limit: c.Limit})
	}
	p.actions = append(p.actions, AssignGang{Queue: q, Places: places})
	p.take(q, 1, c.WholeNeed())
	return true
}

func (p *pass) planGang(q *Queue) []Place {
	c := q.Class
	if !p.IsReview && p.failedGangs >= mostFailedGangs || !p.hasSpareFor(c) {
		return nil
	}
	open := func(r *room) gang.Room { return p.openToGang(q, r) }
	isTaken := func(place Place) bool {
		r := p.see(place.Node)
		_, fits := c.Gang.Take(open(r), place.Counts)
		return !fits || r.holdOf(c) == nil
	}
	if len(c.holds) > 0 {
		if held := c.holds[0].Places; !slices.ContainsFunc(held, isTaken) {
			return held
		}
	}
	rooms := slices.DeleteFunc(slices.Clone(p.spareRooms()), func(r *room) bool {
		return !p.see(r.Node).takesWork || !r.Admits(c, p.Now)
	})
	places := onPlainest(rooms, func(rooms []*room) []Place { return planNearby(c.Gang, rooms, open) })
	if places == nil {
		p.failedGangs++
	}
	return places
}

// hasSpareFor is a quick test that looks at no node anew.
func (p *pass) hasSpareFor(c *Class) bool {
	lacking := c.WholeNeed()
	for _, r := range p.spare {
		if r.isSpare {
			lacking.MilliCPUs -= max(0, r.free.MilliCPUs)
			lacking.MilliGPUs -= max(0, r.free.MilliGPUs)
		}
		if lacking.MilliCPUs <= 0 && lacking.MilliGPUs <= 0 {
			return true
		}
	}
	return false
}

func (p *pass) openToGang(q *Queue, r *room) gang.Room {
	open, _ := p.openTo(q, r)
	return gang.Room{Free: open, GPUs: r.gpus}
}

// planSoonest finds the room that is likely to be free first, or returns nil if the nodes could never hold the gang.
func (p *pass) planSoonest(c *Class) []Place {
	// After so long, nodes that it would waste are better than none.
	const choosyTime = time.Minute
	rooms := slices.DeleteFunc(p.allRooms(), func(r *room) bool { return !r.Admits(c, p.Now) })
	plan := func(rooms []*room) []Place { return p.planSoonestOn(c, rooms) }
	if len(c.holds) > 0 && c.span > choosyTime {
		return plan(rooms)
	}
	return onPlainest(rooms, plan)
}

func (p *pass) planSoonestOn(c *Class, rooms []*room) []Place {
	const (
		horizonFactor = 4
		lastHorizon   = 24 * time.Hour
	)
	whenEmpty := func(r *room) gang.Room { return gang.EmptyRoom(r.Offer) }
	fallback := planOn(c.Gang, rooms, whenEmpty)
	if fallback == nil {
		return nil
	}
	rooms = slices.Clone(rooms)
	slices.SortStableFunc(rooms, moreFreeFirst)
	tasks := make(map[*room][]Running, len(rooms))
	for _, r := range rooms {
		tasks[r] = r.tasks(p.Now)
	}
	outlooks := []outlook{func(r *room) gang.Room {
		return gang.Room{Free: r.free.Plus(-1, r.heldAgainst(c)), GPUs: r.gpus}
	}}
	for horizon := time.Second; horizon < lastHorizon; horizon *= horizonFactor {
		outlooks = append(outlooks, func(r *room) gang.Room {
			free := r.besideClusters().Plus(-1, r.heldAgainst(c))
			for _, task := range tasks[r] {
				if task.guessEnd(p.Now) > p.Now+int64(horizon) {
					free = free.Plus(-1, task.Need)
				}
			}
			return gang.EmptyRoom(free)
		})
	}
	if places := planOn(c.Gang, rooms, append(outlooks, whenEmpty)...); places != nil {
		return places
	}
	return fallback
}

// heldAgainst is what other classes hold against one.
func (r *room) heldAgainst(c *Class) (held resource.Amount) {
	for _, claim := range r.claims {
		if claim.keepsOut(c) {
			held = held.Plus(1, claim.need)
		}
	}
	return held
}

func moreFreeFirst(a, b *room) int { return cmp.Compare(b.free.MilliCPUs, a.free.MilliCPUs) }

// planNearby prefers the nodes of one pilot, and then those of one pool, which are likelier to share a fast network.
func planNearby(shape *gang.Shape, rooms []*room, open outlook) []Place {
	anywhere := planOn(shape, rooms, open)
	if len(anywhere) <= 1 {
		return anywhere
	}
	byPilot := groupBy(rooms, func(r *room) uint32 { return r.Pilot })
	byPool := groupBy(rooms, func(r *room) string { return r.Pool })
	for _, nearby := range slices.Concat(byPilot, byPool) {
		if places := planOn(shape, nearby, open); places != nil {
			return places
		}
	}
	return anywhere
}

// groupBy keeps the order in which keys first appear.
func groupBy[T any, Key comparable](items []T, keyOf func(T) Key) (groups [][]T) {
	positions := map[Key]int{}
	for _, item := range items {
		position, seen := positions[keyOf(item)]
		if !seen {
			position = len(groups)
			positions[keyOf(item)] = position
			groups = append(groups, nil)
		}
		groups[position] = append(groups[position], item)
	}
	return groups
}

// An outlook is what a node has free, now or at some later time.
type outlook func(*room) gang.Room

// planOn uses a later outlook only for the members that earlier ones cannot hold. It keeps the nodes of one host next
// to each other, as mpiexec numbers their ranks that way.
func planOn(shape *gang.Shape, rooms []*room, outlooks ...outlook) []Place {
	free := make([][]gang.Room, len(outlooks))
	for i, freeOn := range outlooks {
		free[i] = make([]gang.Room, len(rooms))
		for j, r := range rooms {
			free[i][j] = freeOn(r)
		}
	}
	var places []Place
	for _, part := range shape.Plan(free...) {
		places = append(places, Place{Node: rooms[part.Room].Node, Counts: part.Counts})
	}
	return slices.Concat(groupBy(places, func(place Place) string { return place.Node.Host })...)
}

func (s *Scheduler) retryTooLarge() {
	for _, c := range s.tooLarge {
		c.isTooLarge = false
	}
	s.tooLarge, s.hasNewNode = nil, false
}
