package sched

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// serveFirstInLine lets no task pass another. It returns the rooms that something still waits for.
func (p *pass) serveFirstInLine() (wanted []*room) {
	for i, r := range p.rooms {
		if p.line.isEmpty() {
			return nil
		}
		if !p.see(r.Node).takesWork {
			continue
		}
		first := p.firstFor(r)
		for first != nil && first.Gang == nil && p.placeFrom(i, first) {
			first = p.firstFor(r)
		}
		if first != nil {
			wanted = append(wanted, r)
		}
	}
	return wanted
}

// placeFrom gives a class's first queue the first room, from a position on, in which it fits and is first in line. An
// alternative is used only if those before it fit nowhere.
func (p *pass) placeFrom(position int, c *Class) bool {
	q := c.First()
	for as := c; as != nil; as = as.Or {
		progress := p.progressOf(as)
		for i := max(position, progress.nextRoom); i < len(p.rooms); i++ {
			progress.nextRoom = i
			r := p.see(p.rooms[i].Node)
			if fits := p.fits(q, as, r); fits > 0 && (i == position || r.takesWork && p.firstFor(r) == c) {
				p.place(q, as, r, min(fits, p.helping(q)))
				return true
			}
		}
		progress.nextRoom = len(p.rooms)
	}
	return false
}

// isFor reports whether a class could use a node, once the tasks there have ended.
func (p *pass) isFor(c *Class, r *room) bool {
	switch {
	case !r.Admits(c, p.Now) || slices.Contains(r.refused, c):
		return false
	case c.Cluster != nil:
		_, isPossible := p.sizeFor(c, r)
		return isPossible
	case c.Gang != nil:
		fits := func(member resource.Amount) bool { return r.Offer.Fits(member) > 0 }
		return !c.isTooLarge && slices.ContainsFunc(c.Gang.Needs, fits)
	}
	return c.On(r.Offer) != nil
}

// fits is how many of a queue's tasks could start on a node now, as its class or as an alternative.
func (p *pass) fits(q *Queue, as *Class, r *room) int {
	fits := r.fits(as)
	if fits == 0 || len(r.claims) == 0 {
		return fits
	}
	open, most := p.openTo(q, r)
	return min(fits, open.Fits(as.Need), most)
}

// fitting returns the first alternative of a queue's class that fits, and how often. It returns nil if none does.
func (p *pass) fitting(q *Queue, r *room) (as *Class, fits int) {
	for as := q.Class; as != nil; as = as.Or {
		if fits := p.fits(q, as, r); fits > 0 {
			return as, fits
		}
	}
	return nil, 0
}

// place gives a node up to so many tasks that have room there.
func (p *pass) place(q *Queue, as *Class, r *room, count int) {
	assigned := Assign{Queue: q, As: as, Node: r.Node, Count: min(count, q.available()), IsBooked: true}
	if p.isInDoubt(r, q) {
		assigned.InDoubt = true
		assigned.Count = min(assigned.Count, r.Doubt.Allowed)
		r.refused = append(r.refused, q.Class)
	}
	if assigned.Count > 0 {
		p.fulfil(q.Class, r)
		p.assign(assigned, r)
		r.expectStart(as, assigned.Count)
	}
}

func (p *pass) assign(assigned Assign, r *room) {
	var booked resource.Amount
	if assigned.IsBooked {
		booked = booked.Plus(assigned.Count, assigned.As.Need)
	}
	r.changeLoad(assigned.As).Queued += assigned.Count
	p.take(assigned.Queue, assigned.Count, booked)

	if last := len(p.actions) - 1; last >= 0 {
		earlier, _ := p.actions[last].(Assign)
		count := earlier.Count
		earlier.Count = assigned.Count
		if earlier == assigned {
			assigned.Count += count
			p.actions = p.actions[:last]
		}
	}
	p.actions = append(p.actions, assigned)
}

// isInDoubt reports whether a node has just failed the tasks whose turn it is, while another can try them.
func (p *pass) isInDoubt(r *room, q *Queue) bool {
	hasFailedThem := func(r *room) bool { return r.Doubt != nil && r.Doubt.About == q }
	canTryThem := func(other *room) bool {
		if !p.see(other.Node).takesWork || hasFailedThem(other) || !p.isFor(q.Class, other) {
			return false
		}
		// What this pass has given it counts too.
		as := q.Class.On(other.Offer)
		return other.loadOf(as).Queued > other.queuedBefore(as) || other.fits(as) > 0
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
