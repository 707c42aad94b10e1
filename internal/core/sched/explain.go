package sched

import (
	"math"
	"slices"
	"time"
)

// mostExplained bounds the nodes whose running tasks an explanation goes through.
const mostExplained = 64

// An Outlook says how a queue's next task stands. Any part of it may be missing.
type Outlook struct {
	// Held has the nodes on which its class holds room.
	Held []*Node
	// Wait is about how long it will take for room to come free, by the times of the tasks that run. It is 0 if they
	// do not tell.
	Wait time.Duration
	// KeptOut is set if it would fit in room that is held for another.
	KeptOut *KeptOut
	// Ahead is first in line for a node that suits it.
	Ahead *Queue
	// IsNeedier is set if that is only for needing GPUs, named resources or large memory.
	IsNeedier bool
	// IsOfCohort is set if both are of one, and it is the larger or the longer.
	IsOfCohort bool
}

// KeptOut is about room that is held against a task.
type KeptOut struct {
	Holder *Queue
	Node   *Node
	// Window is how long a task may take and still use the room, and Wait is the holder's, as in Outlook.
	Window, Wait time.Duration
}

// Explain changes nothing that a later pass goes by. It knows a queue as the last pass has left it.
func (s *Scheduler) Explain(view View, q *Queue) (outlook Outlook) {
	p := s.newPass(view)
	p.isOnlyAsking = true
	c := q.Class
	if q.position == 0 {
		return outlook
	}
	rooms := slices.DeleteFunc(p.allRooms(), func(r *room) bool { return !p.isFor(c, r) })
	holds := c.holds
	if c.First() != q && len(holds) <= c.First().available() {
		// They are all for the job before it.
		holds = nil
	}
	for i, h := range holds {
		for _, place := range h.Places {
			outlook.Held = append(outlook.Held, place.Node)
		}
		if i < mostExplained {
			outlook.Wait = shorter(outlook.Wait, p.waitFor(c, h.Places))
		}
	}
	slices.SortStableFunc(rooms, moreFreeFirst)
	for _, r := range rooms[:min(len(rooms), mostExplained)] {
		if len(c.holds) == 0 && !c.Spans() && !r.keepsOut(c) {
			outlook.Wait = shorter(outlook.Wait, p.waitFor(c, []Place{{Node: r.Node}}))
		}
		if outlook.KeptOut == nil {
			outlook.KeptOut = p.keptOut(q, r)
		}
	}
	isFirst := func(r *room) bool { return p.firstFor(r).First() == q }
	switch {
	case c.First() != q:
		outlook.Ahead = c.First()
	case len(rooms) > 0 && len(c.holds) == 0 && !slices.ContainsFunc(rooms, isFirst):
		outlook.Ahead = p.firstFor(rooms[0]).First()
		outlook.IsNeedier = q.rank.isBefore(&outlook.Ahead.rank)
		outlook.IsOfCohort = q.rank.turn == outlook.Ahead.rank.turn && q.rank.serial < outlook.Ahead.rank.serial
	}
	return outlook
}

// shorter takes 0 for a time that is not known.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// waitFor counts only on tasks whose end is known, and returns 0 if those do not make room.
func (p *pass) waitFor(c *Class, places []Place) (wait time.Duration) {
	for _, place := range places {
		r := p.see(place.Node)
		known := slices.DeleteFunc(r.tasks(p.Now), func(t Running) bool { return t.end(p.Now)+t.lastMoment() == 0 })
		start := whenFits(p.needAt(c, place), r.free, known, func(t *Running) int64 { return max(t.end(p.Now), p.Now) })
		if start == math.MaxInt64 {
			return 0
		}
		wait = max(wait, -p.since(start), 1)
	}
	return wait
}

func (p *pass) keptOut(q *Queue, r *room) *KeptOut {
	wouldBeQueued := p.depth(r, 1) > 0
	if r.free.Fits(p.needOn(q.Class, r)) == 0 && !wouldBeQueued {
		return nil
	}
	for c := range r.claimsAgainst(q.Class) {
		if c.Class.isInLine && p.lends(c, r, q) == 0 {
			window := p.window(c.Hold, p.outlook(c, r))
			return &KeptOut{Holder: c.Class.First(), Node: r.Node, Window: window, Wait: p.waitFor(c.Class, c.Places)}
		}
	}
	return nil
}
