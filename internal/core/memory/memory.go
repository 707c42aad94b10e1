// Package memory chooses the requests of --mem auto.
//
// A task climbs a ladder of sizes until one is enough. A high first rung wastes what the many small tasks leave unused,
// and each further rung wastes an attempt of the few large ones. Use finds the ladder that would have booked the fewest
// memory-hours for the tasks that it has seen.
package memory

import "math"

const (
	// Sizes are smallestMiB, and then stepsPerDoubling to each doubling, up to 64 TiB.
	smallestMiB      = 32
	stepsPerDoubling = 8
	sizes            = 21*stepsPerDoubling + 1
	// headroom allows for a peak that was only sampled. It is larger while there are few samples.
	headroom    = 1.02
	extraForOne = 0.25
	// An attempt that overruns is taken to have used this share of a whole one's time, until some have shown otherwise.
	firstWaste = 0.5
	// leastWaste stands for what else a restart costs.
	leastWaste = 0.05
)

// Use is what the tasks of one step have used.
type Use struct {
	// seconds has, for each size, the time of the successes that it is the smallest for.
	seconds                        [sizes]float64
	successes, overruns            int
	successSeconds, overrunSeconds float64
	// leastOutgrown is the smallest request that a task has outgrown.
	leastOutgrown int64
	// toldAt is how many samples there were at the last news.
	toldAt int
}

func sizeOf(step int) int64 {
	return int64(math.Ceil(smallestMiB * math.Exp2(float64(step)/stepsPerDoubling)))
}

// stepFor returns the smallest size that holds so much.
func stepFor(mib float64) int {
	step := math.Ceil(stepsPerDoubling * math.Log2(max(mib, smallestMiB)/smallestMiB))
	return min(int(step), sizes-1)
}

func inSeconds(nanoseconds int64) float64 { return float64(max(1, nanoseconds)) / 1e9 }

// AddSuccess takes an attempt's peak and duration.
func (u *Use) AddSuccess(peakKiB, nanoseconds int64) {
	u.seconds[stepFor(headroom*float64(peakKiB)/1024)] += inSeconds(nanoseconds)
	u.successes++
	u.successSeconds += inSeconds(nanoseconds)
}

// AddOverrun takes the request that an attempt has outgrown, and how long that took.
func (u *Use) AddOverrun(requestMiB, nanoseconds int64) {
	if u.overruns == 0 || requestMiB < u.leastOutgrown {
		u.leastOutgrown = requestMiB
	}
	u.overruns++
	u.overrunSeconds += inSeconds(nanoseconds)
}

// Samples counts the attempts that it has seen.
func (u *Use) Samples() int { return u.successes + u.overruns }

// HasNews reports whether First is worth asking again, which is less often as the samples grow.
func (u *Use) HasNews() bool {
	if u.Samples() <= u.toldAt+u.toldAt/8 {
		return false
	}
	u.toldAt = u.Samples()
	return true
}

// First is what a task should start with, or 0 if nothing is known.
func (u *Use) First() int64 { return u.After(u.outgrownByAll()) }

func (u *Use) outgrownByAll() int64 {
	if u.successes > 0 {
		return 0
	}
	return u.leastOutgrown
}

// After is the next rung for a task that has outgrown a request. Above all that has succeeded, it is twice as much.
func (u *Use) After(outgrownMiB int64) int64 {
	var steps []int
	for step, seconds := range u.seconds {
		if seconds > 0 && sizeOf(step) > outgrownMiB {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return 2 * outgrownMiB
	}
	best := float64(sizeOf(u.bestRung(steps)))
	extra := math.Floor(stepsPerDoubling * math.Log2(1+extraForOne/float64(u.successes)))
	return int64(math.Ceil(best * math.Exp2(extra/stepsPerDoubling)))
}

// bestRung returns the first of the cheapest ladder for the tasks of those steps.
func (u *Use) bestRung(steps []int) (best int) {
	waste := u.waste()
	// For the tasks from steps[i] up, above[i] is their time, and cost[i] what their cheapest ladder books.
	above := make([]float64, len(steps)+1)
	cost := make([]float64, len(steps)+1)
	for i := len(steps) - 1; i >= 0; i-- {
		above[i] = above[i+1] + u.seconds[steps[i]]
		cost[i] = math.Inf(1)
		for rung := i; rung < len(steps); rung++ {
			tooLarge := above[rung+1]
			booked := float64(sizeOf(steps[rung]))*(above[i]-tooLarge+waste*tooLarge) + cost[rung+1]
			if booked < cost[i] {
				cost[i], best = booked, steps[rung]
			}
		}
	}
	return best
}

// waste is the time of an attempt that overruns, over that of one that succeeds.
func (u *Use) waste() float64 {
	typical := u.successSeconds / float64(u.successes)
	seen := (u.overrunSeconds/typical + firstWaste) / float64(u.overruns+1)
	return min(max(seen, leastWaste), 1)
}
