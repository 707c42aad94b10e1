package sched

import (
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
	// Only so many classes are tried for the queue of a node that does not run them yet.
	oldestClasses = 16
	// recallPause gives agents time to answer before the same tasks are asked for again.
	recallPause = 50 * time.Millisecond
)

// depth is how many tasks to queue behind so many that run. It grows with the evidence.
func (p *pass) depth(r *room, busy int) int {
	long := longTaskRoundTrips * p.RoundTrip
	areShort := r.Pace.Samples > 0 && r.Pace.Mean < long && p.since(r.Pace.Updated) < long
	if !areShort {
		return 0
	}
	behindEach := int(queueRoundTrips*p.RoundTrip/max(r.Pace.Mean, time.Microsecond)) + 1
	return min(busy*behindEach, busy+placesPerSample*r.Pace.Samples, maxAhead, maxAheadInAll/p.NodeCount)
}

// vacancies is how many tasks on the node would, by ending, each make room for one of the class.
func (r *room) vacancies(class *Class) (total int) {
	for _, l := range r.loads {
		if l.Class.Priority <= class.Priority && r.free.Plus(1, l.Class.Need).Fits(class.Need) > 0 {
			total += l.busy()
		}
	}
	return total
}

// queueAhead takes the classes of single tasks of one priority.
func (p *pass) queueAhead(level []*queue) {
	waiting := slices.DeleteFunc(slices.Clone(level), func(q *queue) bool { return !p.hasWaiting(q) })
	for _, r := range p.rooms {
		for len(waiting) > 0 && !p.hasWaiting(waiting[0]) {
			waiting = waiting[1:]
		}
		if len(waiting) == 0 {
			return
		}
		if !r.isHeld && p.depth(r, 1) > 0 {
			p.fillQueue(r, waiting)
		}
	}
}

func (p *pass) fillQueue(r *room, waiting []*queue) {
	for _, q := range waiting[:min(len(waiting), oldestClasses)] {
		if isFull := p.topUp(r, q); isFull {
			break
		}
	}
	// Once an older class has filled the queue, a younger one only keeps up the places that it has.
	for _, l := range r.loads {
		if q := p.queues[l.Class]; q != nil && l.busy() > 0 && q.Priority == waiting[0].Priority {
			p.topUp(r, q)
		}
	}
}

// topUp reports whether the class has filled the node's queue.
func (p *pass) topUp(r *room, q *queue) (isFull bool) {
	if q.AtMostOnce || !p.hasWaiting(q) || !p.suits(r, q) {
		return false
	}
	depth := p.depth(r, r.vacancies(q.Class))
	had := r.loadOf(q.Class).ahead()
	p.assign(q, r, depth-had, true)
	if had == 0 {
		r.keepPlace(q.Class)
	}
	return depth > 0 && p.hasWaiting(q)
}

// recallForIdle asks for tasks that are queued on busy nodes while others have room for them, and holds that room.
func (p *pass) recallForIdle(q *queue, rooms []*room) {
	if q.Queued == 0 || p.hasWaiting(q) {
		return
	}
	idle := slices.DeleteFunc(slices.Clone(rooms), func(r *room) bool { return r.fits(q.Class) == 0 || !p.suits(r, q) })
	if len(idle) == 0 {
		return
	}
	for n := range p.Queuing(q.Class) {
		busy := p.roomOf(n)
		if busy == nil {
			busy = roomOf(n)
		}
		ahead := busy.loadOf(q.Class).ahead()
		if ahead <= 0 {
			continue
		}
		moving := 0
		for ; len(idle) > 0 && moving < ahead; idle = idle[1:] {
			count := min(idle[0].fits(q.Class), ahead-moving)
			idle[0].free = idle[0].free.Plus(-count, q.Need)
			moving += count
		}
		p.recall(q, n, max(moving, ahead/2))
		if len(idle) == 0 {
			return
		}
	}
}

// recall does nothing while an earlier pass's may still be answered.
func (p *pass) recall(q *queue, n *Node, count int) {
	if q.RecalledAt == p.Now || p.since(q.RecalledAt).Abs() >= recallPause {
		p.actions = append(p.actions, Recall{Class: q.Class, Node: n, Count: count})
	}
}
