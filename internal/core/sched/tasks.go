package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// placeTasks packs nodes in order, which leaves whole nodes for large tasks and lets pools give pilots back. It returns
// the rooms less those that it has found too full for any class, so that a pass does not cost classes times nodes.
func (p *pass) placeTasks(q *queue, rooms []*room, least resource.Amount) []*room {
	kept, seen := 0, 0
	for ; seen < len(rooms) && p.hasWaiting(q); seen++ {
		r := rooms[seen]
		if fits := r.fits(q.Class); fits > 0 && p.suits(r, q) {
			if assigned := p.assign(q, r, fits, false); assigned > 0 {
				r.expectStart(q.Class, assigned)
			}
		}
		if r.free.Fits(least) > 0 {
			rooms[kept] = r
			kept++
		}
	}
	// Those that are kept move up to the ones that were not seen.
	copy(rooms[seen-kept:], rooms[:kept])
	return rooms[seen-kept:]
}

// leastNeed is what each class of single tasks needs at least.
func leastNeed(classes []*Class) resource.Amount {
	least := resource.Amount{MilliCPUs: math.MaxInt32, MilliGPUs: math.MaxInt32, MemoryMiB: math.MaxInt32}
	for _, class := range classes {
		if class.Gang == nil {
			least.MilliCPUs = min(least.MilliCPUs, class.Need.MilliCPUs)
			least.MilliGPUs = min(least.MilliGPUs, class.Need.MilliGPUs)
			least.MemoryMiB = min(least.MemoryMiB, class.Need.MemoryMiB)
		}
	}
	return least
}

// assign gives a node up to so many tasks, job after job, and returns how many it gave.
func (p *pass) assign(q *queue, r *room, wanted int, ahead bool) (assigned int) {
	for inDoubt := false; assigned < wanted && !inDoubt; {
		count := p.available(q, wanted-assigned)
		if count == 0 {
			break
		}
		if ahead {
			count = min(count, q.job.QueueHeadroom-p.assigned[q.job.ID])
		}
		inDoubt = p.isInDoubt(r, q)
		if inDoubt {
			count = min(count, r.Doubt.Allowed)
		}
		if count <= 0 || inDoubt && ahead {
			break
		}
		p.actions = append(p.actions, Assign{Tasks: p.take(q, count), Node: r.Node, Count: count, InDoubt: inDoubt})
		r.changeLoad(q.Class).Queued += count
		assigned += count
	}
	return assigned
}

// isInDoubt reports whether a node has just failed the tasks whose turn it is, while another can try them.
func (p *pass) isInDoubt(r *room, q *queue) bool {
	hasFailedThem := func(r *room) bool { return r.Doubt != nil && r.Doubt.About == q.current() }
	canTryThem := func(other *room) bool {
		// What this pass has given it counts too.
		gotSome := other.loadOf(q.Class).Queued > other.queuedBefore(q.Class)
		return !hasFailedThem(other) && p.suits(other, q) && (gotSome || other.fits(q.Class) > 0)
	}
	return hasFailedThem(r) && (r.Doubt.OthersRunThem || slices.ContainsFunc(p.rooms, canTryThem))
}

// queuedBefore is what the view shows, which a pass does not change.
func (n *Node) queuedBefore(class *Class) int {
	for _, l := range n.Loads {
		if l.Class == class {
			return l.Queued
		}
	}
	return 0
}

// holdRoom keeps lower priorities from taking what a class's waiting tasks need, on the nodes nearest to having it.
func (p *pass) holdRoom(q *queue) {
	if !p.hasWaiting(q) {
		return
	}
	useful := p.roomsWhere(func(r *room) bool {
		return p.suits(r, q) && r.loadOf(q.Class).busy() < r.Offer.Capacity(q.Need)
	})
	freeOfNeed := func(r *room) int64 { return min(r.free.MilliCPUs, q.Need.MilliCPUs) }
	slices.SortStableFunc(useful, func(a, b *room) int { return cmp.Compare(freeOfNeed(b), freeOfNeed(a)) })
	for _, r := range useful[:p.backlog(q, len(useful))] {
		r.free = r.free.Plus(-1, q.Need)
		p.hold(r, q.Priority-1)
	}
}

// hold keeps a node's queue empty of tasks up to a priority, which would take the room that is held.
func (p *pass) hold(r *room, priority int32) {
	r.isHeld = true
	for _, l := range r.loads {
		if l.Class.Priority <= priority && l.ahead() > 0 {
			p.recall(p.queues[l.Class], r.Node, l.ahead())
		}
	}
}
