package sched

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A hold may wait for a task that never ends, so it is planned again from time to time. That time doubles, so in the
// end a hold outlasts the tasks that it waits for.

const (
	shortestPatience = time.Second
	// plansPerReview bounds the work, as each plan looks at all running tasks.
	plansPerReview = 4
)

// patience says when a class's holds are planned again.
type patience struct {
	until int64
	span  time.Duration
}

func (p *pass) firstPatience() patience {
	return patience{p.Now + int64(shortestPatience), shortestPatience}
}

func (p *pass) reviewHolds() {
	if len(p.holders) == 0 {
		return
	}
	rooms := p.allRooms()
	p.holders = slices.DeleteFunc(p.holders, func(c *Class) bool {
		c.isHolder = len(c.holds) > 0
		return !c.isHolder
	})
	slices.SortStableFunc(p.holders, func(a, b *Class) int { return cmp.Compare(a.until, b.until) })
	for i, c := range p.holders {
		if i < plansPerReview && c.until <= p.Now {
			c.span *= 2
			c.until = p.Now + int64(c.span)
			p.planAgain(c, rooms)
		}
		for _, h := range c.holds {
			p.forecastWhole(h)
		}
	}
}

// planAgain moves a hold only if that halves its wait, as the room that it has gathered is lost.
func (p *pass) planAgain(c *Class, rooms []*room) {
	var choices []choice
	if !c.Spans() {
		for _, r := range rooms {
			if r.holdOf(c) == nil && !r.keepsOut(c) && p.isFor(c, r) && p.needsHold(c, r) {
				choices = append(choices, p.choiceOf(c, []Place{{Node: r.Node}}))
			}
		}
	} else if places := p.planSoonest(c); places != nil {
		choices = append(choices, p.choiceOf(c, places))
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.wait, b.wait) })
	for _, h := range slices.Clone(c.holds) {
		if len(choices) > 0 && choices[0].wait < p.choiceOf(c, h.Places).wait/2 {
			p.move(h, choices[0].places)
			choices = choices[1:]
		}
	}
}

// moveIfSooner takes a task's hold to a node on which the tasks' --time promises room before the hold can have it.
func (p *pass) moveIfSooner(h *Hold, r *room) {
	hasLimit := func(l load) bool { return l.Class.Limit > 0 }
	if len(r.parts) == 0 && !slices.ContainsFunc(r.loads, hasLimit) || r.keepsOut(h.Class) {
		return
	}
	held := p.see(h.Places[0].Node)
	if held.holdOf(h.Class) != h {
		return
	}
	atTheLatest := func(t *Running) int64 { return cmp.Or(t.lastMoment(), math.MaxInt64) }
	start := whenFits(p.needOn(h.Class, r), r.free, r.tasks(p.Now), atTheLatest)
	if start < p.forecastOf(held.claimOf(h.Class), held).start {
		p.move(h, []Place{{Node: r.Node}})
	}
}

func (p *pass) move(h *Hold, to []Place) {
	p.release(h)
	h.Places, h.since = to, p.Now
	p.attach(h)
}

// A choice is room that could be held, and about how long it would take to come free.
type choice struct {
	places []Place
	wait   int64
}

func (p *pass) choiceOf(c *Class, places []Place) choice {
	start := p.Now
	for _, place := range places {
		start = max(start, p.guessStart(p.see(place.Node), p.needAt(c, place)))
	}
	return choice{places, start - p.Now}
}
