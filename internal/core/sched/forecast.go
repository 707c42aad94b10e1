package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// A forecast says when some need will fit on a node.
type forecast struct {
	// start is when it will, if each task whose end is unknown ends at once. It is 0 if that alone would make room.
	start int64
	// kept is how much of the free room it cannot do without.
	kept resource.Amount
	// isStuck is set if it waits for a task that was there before its hold, and whose end is unknown.
	isStuck bool
	// awaitsOthers is set if it waits for a task that was there before its hold, and may itself wait for other tasks.
	awaitsOthers bool
}

// lastMoment is by its --time, or 0.
func (t *Running) lastMoment() int64 {
	if t.Limit == 0 {
		return 0
	}
	return t.Started + int64(t.Limit)
}

// end is when it is expected to, or 0 if that is unknown. A task that has outlasted its like may end at any moment.
func (t *Running) end(now int64) int64 {
	end := t.lastMoment()
	if usual := t.Started + int64(t.Typical); t.Typical > 0 && (end == 0 || usual < end) {
		end = usual
	}
	if end <= now {
		return 0
	}
	return end
}

// guessEnd takes a task of unknown length to run for as long again as it has.
func (t *Running) guessEnd(now int64) int64 {
	guess := now + max(0, now-t.Started)
	return cmp.Or(t.end(now), min(guess, cmp.Or(t.lastMoment(), guess)))
}

// tasks lists all that have room on the node, but for clusters. It counts those that are about to start.
func (r *room) tasks(now int64) []Running {
	tasks := slices.Collect(r.Running)
	for _, l := range r.loads {
		for range l.starting {
			tasks = append(tasks, Running{Started: now, Need: l.Class.Need, Limit: l.Class.Limit})
		}
	}
	return append(tasks, r.newParts...)
}

// whenFits ends tasks in the order of their times, until a need fits. It returns the last of those times: 0 if none
// has to end, and the latest there is if the need never fits.
func whenFits(need, free resource.Amount, tasks []Running, timeOf func(*Running) int64) int64 {
	slices.SortStableFunc(tasks, func(a, b Running) int { return cmp.Compare(timeOf(&a), timeOf(&b)) })
	var when int64
	for i := range tasks {
		next := timeOf(&tasks[i])
		if next > when && free.Fits(need) > 0 {
			break
		}
		when = next
		free = free.Plus(1, tasks[i].Need)
	}
	if free.Fits(need) == 0 {
		return math.MaxInt64
	}
	return when
}

// guessStart is for choosing between nodes.
func (p *pass) guessStart(r *room, need resource.Amount) int64 {
	return whenFits(need, r.free, r.tasks(p.Now), func(t *Running) int64 { return t.guessEnd(p.Now) })
}

// forecastOf is made once in a pass.
func (p *pass) forecastOf(c *claim, r *room) *forecast {
	if c.pass == p.number {
		return &c.here
	}
	tasks := r.tasks(p.Now)
	isOld := func(t *Running) bool { return t.Started <= c.since }
	blocksIt := func(stays func(*Running) bool) bool {
		left := r.besideClusters()
		for i := range tasks {
			if stays(&tasks[i]) {
				left = left.Plus(-1, tasks[i].Need)
			}
		}
		return left.Fits(c.need) == 0
	}
	f := forecast{
		isStuck:      blocksIt(func(t *Running) bool { return isOld(t) && t.Limit == 0 && t.end(p.Now) == 0 }),
		awaitsOthers: blocksIt(func(t *Running) bool { return isOld(t) && t.Awaits }),
	}
	f.start = whenFits(c.need, r.free, tasks, func(t *Running) int64 { return t.end(p.Now) })
	if f.start == math.MaxInt64 {
		f.start = 0
	}
	freed := r.freedInAnyCase(c.need, tasks).Max(freedBy(f.start, tasks))
	f.kept = c.need.Plus(-1, freed).AtLeastZero()
	if isScattered := r.gpus.Fits(c.need.MilliGPUs) == 0 && r.free.MilliGPUs >= c.need.MilliGPUs; isScattered {
		f.kept.MilliGPUs = r.Offer.MilliGPUs
	}
	c.here, c.pass = f, p.number
	return &c.here
}

// freedBy is what the tasks' --time frees up to an instant.
func freedBy(instant int64, tasks []Running) (freed resource.Amount) {
	for i := range tasks {
		if last := tasks[i].lastMoment(); last != 0 && last <= instant {
			freed = freed.Plus(1, tasks[i].Need)
		}
	}
	return freed
}

// freedInAnyCase is what comes with the room that a need lacks. If it lacks a GPU, some task that has one must end, and
// that task's CPUs need not be kept free meanwhile.
func (r *room) freedInAnyCase(need resource.Amount, tasks []Running) (freed resource.Amount) {
	lacks := func(amountOf func(resource.Amount) int64) {
		if amountOf(r.free) >= amountOf(need) {
			return
		}
		var least *resource.Amount
		for _, t := range tasks {
			if amountOf(t.Need) == 0 {
				continue
			}
			if least == nil {
				least = &resource.Amount{MilliCPUs: t.Need.MilliCPUs, MemoryMiB: t.Need.MemoryMiB}
			}
			least.MilliCPUs = min(least.MilliCPUs, t.Need.MilliCPUs)
			least.MemoryMiB = min(least.MemoryMiB, t.Need.MemoryMiB)
		}
		if least != nil {
			freed = freed.Max(*least)
		}
	}
	lacks(func(a resource.Amount) int64 { return a.MilliCPUs })
	lacks(func(a resource.Amount) int64 { return a.MilliGPUs })
	lacks(func(a resource.Amount) int64 { return a.MemoryMiB })
	for name := range need.Named {
		lacks(func(a resource.Amount) int64 { return a.Named[name] })
	}
	return freed
}

// forecastWhole finds when the last of a gang's places will be free. Until then the others can be lent.
func (p *pass) forecastWhole(h *Hold) {
	h.whole = forecast{}
	if len(h.Places) == 1 {
		return
	}
	for _, place := range h.Places {
		r := p.see(place.Node)
		for i := range r.claims {
			if c := &r.claims[i]; c.Hold == h {
				f := p.forecastOf(c, r)
				h.whole.start = max(h.whole.start, f.start)
				h.whole.isStuck = h.whole.isStuck || f.isStuck
				h.whole.awaitsOthers = h.whole.awaitsOthers || f.awaitsOthers
			}
		}
	}
}
