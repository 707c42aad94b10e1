// Package memory chooses the requests of --mem auto.
//
// A task climbs a ladder of sizes until one is enough. A high first rung wastes what the many small tasks leave unused,
// and each further rung wastes an attempt of the few large ones. Use finds the ladder that would have booked the fewest
// memory-hours for the tasks that it has seen.
package memory

import (
	"math"
)

const (
	// Sizes are smallestMiB, and then stepsPerDoubling to each doubling, up to 64 TiB.
	smallestMiB      = 32
	stepsPerDoubling = 8
	sizes            = 21*stepsPerDoubling + 1
	// headroom allows for a peak that was only sampled.
	headroom = 1.02
	// Beside the tasks that it has seen, it reckons with so many unseen ones that are larger than most. Twice the size is
	// a third as likely among them.
	unseenTasks = 3
	unseenDecay = 3
	// firstRise stands in until a task has overrun and then succeeded.
	firstRise = 0.5
	// restartCost is what an overrun costs beside its memory, as a share of the task's time.
	restartCost = 0.04
)

// Use is what the tasks of one step have used.
type Use struct {
	// seconds has, for each size, the time of the successes that it is the smallest for.
	seconds        [sizes]float64
	successes      int
	successSeconds float64
	// A task's rise is the share of its time in which it reaches its peak, if it does so evenly. riseSum adds up those
	// that overruns have shown.
	riseSum float64
	rises   int
	// mostOutgrown is the largest request that a task has outgrown.
	mostOutgrown int64
	// toldAt is how many successes there were at the last news.
	toldAt int
}

// An Attempt is one that has succeeded, or has outgrown its request.
type Attempt struct {
	// MiB is the peak of a success, and the request of an overrun.
	MiB     float64
	Seconds float64
}

func sizeOf(step int) int64 {
	return int64(math.Ceil(smallestMiB * math.Exp2(float64(step)/stepsPerDoubling)))
}

// stepFor returns the smallest size that holds so much.
func stepFor(mib float64) int {
	step := math.Ceil(stepsPerDoubling * math.Log2(max(mib, smallestMiB)/smallestMiB))
	return min(int(step), sizes-1)
}

// AddSuccess also takes the overruns that the task has had before.
func (u *Use) AddSuccess(success Attempt, overruns []Attempt) {
	const shortest = 0.001
	seconds := max(success.Seconds, shortest)
	u.seconds[stepFor(headroom*success.MiB)] += seconds
	u.successes++
	u.successSeconds += seconds
	if len(overruns) > 0 {
		last := overruns[len(overruns)-1]
		u.riseSum += min(1, last.Seconds/seconds*success.MiB/max(1, last.MiB))
		u.rises++
	}
}

// AddOverrun takes the request that an attempt has outgrown.
func (u *Use) AddOverrun(requestMiB int64) { u.mostOutgrown = max(u.mostOutgrown, requestMiB) }

// Successes counts those that it has seen.
func (u *Use) Successes() int { return u.successes }

// HasNews reports whether First is worth asking again, which is less often as the successes grow.
func (u *Use) HasNews() bool {
	if u.successes > 0 && u.successes <= u.toldAt+u.toldAt/8 {
		return false
	}
	u.toldAt = u.successes
	return true
}

// First is what a task should start with, or 0 if nothing is known.
func (u *Use) First() int64 {
	if u.successes > 0 {
		return u.After(0)
	}
	return u.After(u.mostOutgrown)
}

// After is the next rung for a task that has outgrown a request. Until a task has succeeded, it is twice as much.
func (u *Use) After(outgrownMiB int64) int64 {
	lowest := 0
	for lowest < sizes && sizeOf(lowest) <= outgrownMiB {
		lowest++
	}
	if u.successes == 0 || lowest == sizes {
		return 2 * outgrownMiB
	}
	return sizeOf(lowest + u.bestRung(lowest, u.expected()[lowest:]))
}

// expected adds the unseen tasks to the seconds of each size.
func (u *Use) expected() []float64 {
	seconds := u.seconds
	median, below := 0, seconds[0]
	for below < u.successSeconds/2 {
		median++
		below += seconds[median]
	}
	decay := math.Pow(unseenDecay, -1.0/stepsPerDoubling)
	unseen := unseenTasks * u.successSeconds / float64(u.successes) * (1 - decay)
	for step := median; step < sizes; step++ {
		seconds[step] += unseen
		unseen *= decay
	}
	return seconds[:]
}

// bestRung returns the position of the cheapest ladder's first rung, given the seconds of each size from lowest up.
func (u *Use) bestRung(lowest int, seconds []float64) (best int) {
	rise := (u.riseSum + firstRise) / float64(u.rises+1)
	// These are of the tasks from each position up: their time, their time over their size, and what their cheapest
	// ladder books.
	var above, perMiB, cost [sizes + 1]float64
	size := make([]float64, len(seconds))
	for i := len(seconds) - 1; i >= 0; i-- {
		size[i] = float64(sizeOf(lowest + i))
		above[i] = above[i+1] + seconds[i]
		perMiB[i] = perMiB[i+1] + seconds[i]/size[i]
		cost[i] = math.Inf(1)
		for rung := i; rung < len(seconds); rung++ {
			fitting := above[i] - above[rung+1]
			wasted := rise*size[rung]*perMiB[rung+1] + restartCost*above[rung+1]
			if booked := size[rung]*(fitting+wasted) + cost[rung+1]; booked < cost[i] {
				cost[i], best = booked, rung
			}
		}
	}
	return best
}
