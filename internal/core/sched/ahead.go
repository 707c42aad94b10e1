package sched

import (
	"cmp"
	"slices"
	"time"
)

// While a node's tasks are short, it is given more than it has room for, so that a freed core never waits for the
// server. What it has not started can be recalled.

const (
	// A node's queue lasts this many round trips.
	queueRoundTrips = 4
	// Tasks that take this many round trips lose at most 1% by waiting for the server, and are not queued ahead.
	longTaskRoundTrips = 100
	// Each task that a node has been seen to run earns it so many places.
	placesPerSample = 8
	maxAhead        = 4096
	// More than this, over all nodes, would only take memory: it is what the server can place in a few seconds.
	maxAheadInAll = 2 << 20
	// Only so many turns are given out for one node's queue, not counting those that use up a job of one task.
	mostTurnsAhead = 16
)

func (p *pass) longTask() time.Duration { return longTaskRoundTrips * p.RoundTrip }

// isStale is true of tasks that have turned out to be long, whatever the others on their node are.
func (p *pass) isStale(l load) bool { return l.Moved != 0 && p.since(l.Moved) >= p.longTask() }

// depth is how many tasks to queue behind so many that run. It grows with the evidence.
func (p *pass) depth(r *room, busy int) int {
	areShort := r.Pace.Samples > 0 && r.Pace.Mean < p.longTask() && p.since(r.Pace.Updated) < p.longTask()
	if !areShort {
		return 0
	}
	behindEach := int(queueRoundTrips*p.RoundTrip/max(r.Pace.Mean, time.Microsecond)) + 1
	return min(busy*behindEach, busy+placesPerSample*r.Pace.Samples, maxAhead, maxAheadInAll/p.NodeCount)
}

// makesRoom reports whether one of a load's tasks would, by ending, let one of the class start.
func (r *room) makesRoom(l load, class *Class) bool {
	return l.Class.Priority <= class.Priority && r.free.Plus(1, l.Class.Need).Fits(class.Need) > 0
}

// vacancies returns the first alternative that some short task would make room for, and how many would.
func (p *pass) vacancies(r *room, class *Class) (as *Class, total int) {
	for as := class; as != nil; as = as.Or {
		for _, l := range r.loads {
			if r.makesRoom(l, as) && !p.isStale(l) {
				total += l.busy()
			}
		}
		if total > 0 {
			return as, total
		}
	}
	return nil, 0
}

// mayQueue reports whether a queue's tasks may wait in a node's.
func (p *pass) mayQueue(q *Queue, r *room) bool {
	c := q.Class
	if c.Gang != nil || c.AtMostOnce || q.Job.QueueHeadroom <= q.Job.taken || p.depth(r, 1) == 0 {
		return false
	}
	// What holds room stays out of the queue, where it would keep that room from being lent.
	isHolder := r.holdOf(c) != nil || len(c.holds) > 0 && c.Backlog(len(c.holds)+1) <= len(c.holds)
	return !isHolder && !r.keepsOut(c) && !p.isInDoubt(r, q)
}

// canQueue also asks whether they would get their turn there, or have a place already.
func (p *pass) canQueue(q *Queue, r *room) bool {
	if !p.mayQueue(q, r) {
		return false
	}
	as, _ := p.vacancies(r, q.Class)
	return as != nil || r.loadOf(q.Class).ahead() > 0
}

func (r *room) keepsOut(c *Class) bool {
	return slices.ContainsFunc(r.claims, func(claim claim) bool { return claim.keepsOut(c) })
}

func (p *pass) queueAhead(r *room) {
	p.recallStale(r)
	if p.depth(r, 1) == 0 {
		return
	}
	filler := p.fillQueue(r)
	// The others keep up only the places that the class which has filled the queue could not take over.
	for _, l := range r.loads {
		c := l.Class.main()
		isTakenOver := filler != nil && (l.Class == filler || r.makesRoom(l, filler))
		if l.busy() == 0 || !c.isInLine || isTakenOver || p.isStale(l) || !r.makesRoom(l, l.Class) {
			continue
		}
		if q := c.First(); p.mayQueue(q, r) && p.isFor(c, r) {
			p.topUp(r, q, l.Class, l.busy())
		}
	}
}

// fillQueue returns the class, or the alternative, that has filled it, or nil.
func (p *pass) fillQueue(r *room) *Class {
	refused := len(r.refused)
	defer func() { r.refused = r.refused[:refused] }()
	for turns := 0; turns < mostTurnsAhead; {
		c := p.firstFor(r)
		if c == nil {
			return nil
		}
		q := c.First()
		as, vacancies := p.vacancies(r, c)
		if as == nil || !p.mayQueue(q, r) {
			r.refused = append(r.refused, c)
		} else if isFull := p.topUp(r, q, as, vacancies); isFull {
			return as
		}
		if !q.Job.HasOneTask || q.taken == 0 {
			turns++
		}
	}
	return nil
}

// topUp queues tasks behind so many that run.
func (p *pass) topUp(r *room, q *Queue, as *Class, busy int) (isFull bool) {
	had := r.loadOf(as).ahead()
	wanted := p.depth(r, busy) - had
	count := min(q.available(), q.Job.QueueHeadroom-q.Job.taken)
	if holds := len(q.Class.holds); holds > 0 {
		count = min(count, q.Class.Backlog(holds+count)-holds)
	}
	// Tasks that may be long keep the room that they get, so they count as if they had it.
	typical := cmp.Or(q.Next.Typical, q.Job.Typical)
	if typical == 0 && q.Job.HasOneTask && r.Pace.IsOfSeries {
		typical = max(r.Pace.Mean, 1)
	}
	mayBeLong := typical == 0 || typical >= p.longTask()
	if mayBeLong {
		wanted = min(wanted, busy-had)
		count = min(count, p.helping(q))
	}
	if wanted <= 0 {
		return true
	}
	count = min(count, wanted)
	p.assign(Assign{Queue: q, As: as, Node: r.Node, Count: count, IsBooked: mayBeLong}, r)
	if had == 0 {
		r.keepPlace(as)
	}
	return count == wanted
}
