package sched

import (
	"cmp"
	"slices"
)

// see brings a node's room up to date, once in a pass.
func (p *pass) see(n *Node) *room {
	r := &n.room
	if r.pass == p.number {
		return r
	}
	isNew := r.Node == nil
	r.Node, r.pass = n, p.number
	tookWork := r.takesWork
	r.takesWork = n.Refresh()
	p.hasNewNode = p.hasNewNode || r.takesWork && !tookWork
	r.foresee()
	if isNew {
		r.wealth = wealthOf(n.Offer)
		p.noteKind(r)
	}
	p.seen = append(p.seen, r)
	if !p.isOnlyAsking {
		p.noteSpare(r)
		p.dropLostHolds(r)
	}
	return r
}

// allRooms returns those that take work, in their order.
func (p *pass) allRooms() []*room {
	rooms := make([]*room, 0, p.NodeCount)
	for n := range p.AllNodes {
		if r := p.see(n); r.takesWork {
			rooms = append(rooms, r)
		}
	}
	return inOrder(rooms)
}

func (p *pass) noteSpare(r *room) {
	r.isSpare = r.takesWork && r.free.MilliCPUs > 0
	if r.isSpare && !r.isListedAsSpare {
		r.isListedAsSpare = true
		p.spare = append(p.spare, r)
	}
}

// spareRooms are in their order, and may be as an earlier pass has left them. The slice stays the Scheduler's.
func (p *pass) spareRooms() []*room {
	p.spare = slices.DeleteFunc(p.spare, func(r *room) bool {
		r.isListedAsSpare = r.isSpare
		return !r.isSpare
	})
	return inOrder(p.spare)
}

// inOrder sorts rooms: the least wasteful first, and then the fullest. That leaves whole nodes for large tasks, and
// lets pools give pilots back.
func inOrder(rooms []*room) []*room {
	slices.SortFunc(rooms, func(a, b *room) int {
		if a.wealth != b.wealth {
			return a.wealth.compare(b.wealth)
		}
		return cmp.Or(cmp.Compare(a.free.MilliCPUs, b.free.MilliCPUs), cmp.Compare(a.ID, b.ID))
	})
	return rooms
}
