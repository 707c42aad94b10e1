package core

import (
	"slices"
	"time"
)

const (
	// A rate is taken over at least rateWindow and rateTasks, so it is steady for long tasks and short ones.
	rateWindow = 10 * time.Second
	rateTasks  = 50
	// rateStep is the least time between two marks, and the longest pause that a rate goes on after.
	rateStep = time.Second
)

// A rate follows how fast some tasks succeed or fail. Its methods take nil, which knows nothing.
type rate struct {
	done int64
	// held is how many of the tasks are on nodes, and idleSince is when the last has left.
	held      int
	idleSince int64
	// marks are oldest first, and never empty.
	marks []rateMark
}

// A rateMark is how many tasks were done at some time.
type rateMark struct{ when, done int64 }

func (r *rate) isPaused(now int64) bool {
	return r == nil || r.held == 0 && time.Duration(now-r.idleSince) > rateStep
}

// withHeld counts a task that has been given to a node. It returns r, or a new one: waiting for nodes is not slowness.
func (r *rate) withHeld(now int64) *rate {
	if r.isPaused(now) {
		r = &rate{marks: []rateMark{{when: now}}}
	}
	r.held++
	return r
}

func (r *rate) release(isDone bool, now int64) {
	if r == nil {
		return
	}
	r.held--
	r.idleSince = now
	if !isDone {
		return
	}
	r.done++
	if time.Duration(now-r.marks[len(r.marks)-1].when) >= rateStep {
		r.marks = append(slices.Delete(r.marks, 0, r.windowStart(now)), rateMark{now, r.done})
	}
}

// windowStart is the place of the newest mark that is old enough, or of the first.
func (r *rate) windowStart(now int64) int {
	for i, mark := range slices.Backward(r.marks) {
		if time.Duration(now-mark.when) >= rateWindow && r.done-mark.done >= rateTasks {
			return i
		}
	}
	return 0
}

// perSecond is 0 if nothing runs, or if too little time has passed to tell.
func (r *rate) perSecond(now int64) float64 {
	if r.isPaused(now) {
		return 0
	}
	first := r.marks[r.windowStart(now)]
	span := time.Duration(now - first.when)
	if span < rateStep {
		return 0
	}
	return float64(r.done-first.done) / span.Seconds()
}

// hold counts a task of the group that is now queued, running or writing. release undoes it.
func (c *Core) hold(g *group) {
	j, now := g.job, c.history.now
	g.held++
	j.held++
	c.rate = c.rate.withHeld(now)
	// One task has no rate, and there may be very many such.
	if j.layout.Size() > 1 && j.cluster == nil {
		j.rate = j.rate.withHeld(now)
	}
	if g.span.Len() > 1 && j.cluster == nil {
		g.rate = g.rate.withHeld(now)
	}
}

func (c *Core) release(g *group, isDone bool) {
	g.held--
	g.job.held--
	c.rate.release(isDone, c.history.now)
	g.job.rate.release(isDone, c.history.now)
	g.rate.release(isDone, c.history.now)
}

// MilliCPUsInUse takes what running tasks have booked, and adds the tasks that are over before the server hears that
// they have started.
func (c *Core) MilliCPUsInUse(booked int64) int64 {
	const tenthOfCPU = 100
	isQueuedAhead := slices.ContainsFunc(c.activeClasses, func(class *class) bool { return class.queued > 0 })
	areShort := 1000*c.rate.perSecond(c.present()) >= float64(c.totalOffer.MilliCPUs)
	if !isQueuedAhead || !areShort {
		return booked
	}
	recent := c.history.series[0].view(c.present()).CpusUsed
	if len(recent) < 2 {
		return booked
	}
	lastWholeStep := int64(10*recent[len(recent)-2]+0.5) * tenthOfCPU
	return min(c.totalOffer.MilliCPUs, max(booked, lastWholeStep))
}
