package sched

import (
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// Held room is lent to tasks that will have left it before the holder could start. A task that overstays its estimate
// counts as one that may end at any moment, so no more is lent on its account: the holder is delayed only once.

const (
	// A hold that is stuck lends its room for a tenth of the time that it has waited.
	stuckDivisor = 10
	// A hold that has been stuck so long may wait for ever. It lets one task of each waiting job in, whatever its length.
	hopelessTime = 10 * time.Minute
	// So many classes are asked whether they can use a node. Once a pass has asked so many in all, it asks only a few.
	mostPassers, mostPassersInAll, fewPassers = 1024, 32 << 10, 8
	// Only so many of a class's jobs are asked whether their tasks are short enough.
	mostJobsAsked = 8
)

// backfill gives a node all that it can still take.
func (p *pass) backfill(r *room) {
	for !p.line.isEmpty() {
		if p.serveHolder(r) {
			continue
		}
		q := p.passer(r)
		if q == nil {
			break
		}
		p.start(q, r, p.helping(q))
	}
	p.recallKeptOut(r)
}

// serveHolder gives a firm hold's class the one task that it has held room for.
func (p *pass) serveHolder(r *room) bool {
	for _, claim := range r.claims {
		if c := claim.Class; claim.isFirm && c.isInLine && p.isFor(c, r) && p.mayStart(c.First(), r) {
			// A higher priority may have come since, and wants the same room.
			if p.firstFor(r).Priority > c.Priority && p.holdRoom(r) != c {
				return false
			}
			p.start(c.First(), r, 1)
			return true
		}
	}
	return false
}

// passer returns the next queue that can use some of a node, after those before it have had their chance to hold room.
func (p *pass) passer(r *room) (found *Queue) {
	if next := p.holdRoom(r); next != nil {
		return next.First()
	}
	asked := 0
	p.line.walk(func(s *span) bool { return s.mayFit(&r.free) }, func(c *Class) bool {
		if !p.isFor(c, r) {
			return true
		}
		for _, q := range c.queues[:min(len(c.queues), mostJobsAsked)] {
			isBetter := found == nil || q.rank.isBefore(&found.rank)
			if isBetter && p.mayStart(q, r) {
				found = q
			}
		}
		asked++
		p.passersAsked++
		return found == nil && (asked < fewPassers || asked < mostPassers && p.passersAsked < mostPassersInAll)
	})
	return found
}

// mayStart is true of a gang until it has been tried.
func (p *pass) mayStart(q *Queue, r *room) bool {
	if q.Class.Gang != nil {
		return !p.progressOf(q.Class).hasFailed
	}
	as, _ := p.fitting(q, r)
	return as != nil
}

// start is for a queue that mayStart. A gang or a cluster looks at other nodes too.
func (p *pass) start(q *Queue, r *room, most int) {
	switch c := q.Class; {
	case c.Cluster != nil:
		p.placeCluster(q)
		p.progressOf(c).hasFailed = true
	case c.Gang != nil:
		isPlaced := p.placeGang(q)
		p.progressOf(c).hasFailed = !isPlaced
	default:
		as, fits := p.fitting(q, r)
		if !p.fillBetterGap(q, as, most) {
			p.place(q, as, r, min(fits, most))
		}
	}
}

// fillBetterGap places tasks on any node as an alternative that comes before the given one, if there is room for that.
func (p *pass) fillBetterGap(q *Queue, worse *Class, most int) bool {
	for as := q.Class; as != worse; as = as.Or {
		for progress := p.progressOf(as); progress.nextGap < len(p.rooms); progress.nextGap++ {
			r := p.see(p.rooms[progress.nextGap].Node)
			if fits := p.fits(q, as, r); fits > 0 && r.takesWork && p.isFor(q.Class, r) {
				p.place(q, as, r, min(fits, most))
				return true
			}
		}
	}
	return false
}

// openTo returns the room that the holds on a node leave to a queue, and for how many of its tasks at most.
func (p *pass) openTo(q *Queue, r *room) (open resource.Amount, most int) {
	open, most = r.free, resource.Unlimited
	for c := range r.claimsAgainst(q.Class) {
		switch lent := p.lends(c, r, q); {
		case lent > 0:
			most = min(most, lent)
		case c == &r.claims[0]:
			open = open.Plus(-1, p.forecastOf(c, r).kept)
		default:
			// Two holders cannot both count on what the same tasks will free.
			open = open.Plus(-1, p.forecastOf(c, r).kept.Max(c.need))
		}
	}
	return open, most
}

// outlook is the forecast for the whole hold, with what is newest about this node.
func (p *pass) outlook(c *claim, r *room) forecast {
	f := *p.forecastOf(c, r)
	if len(c.Places) > 1 {
		f.start = max(f.start, c.whole.start)
		f.isStuck = f.isStuck || c.whole.isStuck
		f.awaitsOthers = f.awaitsOthers || c.whole.awaitsOthers
	}
	return f
}

// window is how long held room can be lent for.
func (p *pass) window(h *Hold, f forecast) time.Duration {
	window := max(0, -p.since(f.start))
	if f.isStuck {
		return max(window, p.since(h.since)/stuckDivisor)
	}
	return window
}

// lends returns how many of a queue's tasks may use held room.
func (p *pass) lends(c *claim, r *room, q *Queue) int {
	f := p.outlook(c, r)
	window := p.window(c.Hold, f)
	limit := q.Class.Limit
	switch {
	case f.awaitsOthers && q.Job.IsAwaited:
		return resource.Unlimited
	case limit > 0 && limit <= window:
		return resource.Unlimited
	case limit == 0 && q.Next.Longest > 0 && q.Next.Longest <= window:
		return q.Next.Count - q.taken
	}
	isHopeless := f.isStuck && p.since(c.since) >= hopelessTime
	if isHopeless && q.Class.Priority == c.Class.Priority && q.hasNoneOnNodes() {
		return 1
	}
	return 0
}
