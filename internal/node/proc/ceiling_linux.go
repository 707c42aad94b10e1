package proc

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// When a cgroup above all the processes reaches its limit, the kernel may kill the agent, and under Kubernetes it kills
// everything in the group. So the supervisor watches those groups, and ends one process just before.

const (
	// The time between two looks at a group is half of that in which it could fill up, within these bounds.
	minLookInterval, maxLookInterval = 5 * time.Millisecond, quietInterval
	// fillRate is the bytes that one CPU can touch in a second. More than maxFillers add little.
	fillRate, maxFillers = 4 << 30, 8
	// A group is full when less than a part of its limit is left, within these bounds. The rest holds programs' code.
	reservePart, minReserve, maxReserve = 64, 24 << 20, 256 << 20
	// reactionTime covers the wait for a CPU, the choice of a process, and its death. A sweep's cost comes on top.
	reactionTime = 25 * time.Millisecond
	// leastExcessKiB is by how much a process must be over its reservation for that to count.
	leastExcessKiB = 16 << 10
	// releaseTime is how long the memory of a killed process is waited for, before another is killed.
	releaseTime = time.Second
)

// ceilingWatch follows the groups that limit this process's memory.
type ceilingWatch struct {
	// ceilings is nil before the first look.
	ceilings []watchedCeiling
	// The next look is due at lookAt, and the last was at lookedAt.
	lookAt, lookedAt time.Time
	// full is set from a look that has found a group to be so, until the sweep that follows.
	full *cgroup.Headroom
	// Before quietUntil a full group causes no sweep, as the last one found no process to blame.
	quietUntil time.Time
}

type watchedCeiling struct {
	cgroup.Ceiling
	// held is as at the last look.
	held int64
}

// watchCeilings has a sweep run at once if a group is about to be full.
func (s *Supervisor) watchCeilings(now time.Time) {
	w := &s.ceilingWatch
	if len(s.processes) == 0 {
		return
	}
	if w.ceilings == nil {
		w.ceilings = []watchedCeiling{}
		for _, ceiling := range cgroup.Ceilings("/") {
			w.ceilings = append(w.ceilings, watchedCeiling{Ceiling: ceiling})
		}
	}
	if len(w.ceilings) == 0 {
		return
	}
	if !now.Before(w.lookAt) {
		w.look(now, reactionTime+2*s.sweepCost)
	}
	if w.full != nil {
		s.sweepBy(now)
	}
	s.checkBy(w.lookAt)
}

func (w *ceilingWatch) look(now time.Time, reaction time.Duration) {
	interval := maxLookInterval
	elapsed := max(now.Sub(w.lookedAt), minLookInterval)
	for i := range w.ceilings {
		ceiling := &w.ceilings[i]
		room, isLimited := ceiling.Headroom()
		if !isLimited {
			continue
		}
		growth := float64(max(0, room.Held-ceiling.held)) / elapsed.Seconds()
		ceiling.held = room.Held
		// A process that grows fast may still stop in time, so it is not ended far from the limit.
		margin := min(reserveOf(room)+int64(growth*reaction.Seconds()), room.Limit/4)
		if room.Left < margin && now.After(w.quietUntil) {
			w.full = &room
		}
		secondsToFill := float64(room.Left-margin) / (fillRate * float64(min(runtime.NumCPU(), maxFillers)))
		interval = min(interval, time.Duration(secondsToFill*float64(time.Second))/2)
	}
	w.lookedAt = now
	w.lookAt = now.Add(max(interval, minLookInterval))
}

func reserveOf(room cgroup.Headroom) int64 {
	return min(max(room.Limit/reservePart, minReserve), maxReserve)
}

// makeRoom is what a sweep does about a full group.
func (s *Supervisor) makeRoom(trees map[*Process][]entry, now time.Time) {
	w := &s.ceilingWatch
	room := w.full
	w.full = nil
	if room == nil {
		return
	}
	if s.isReleasingMemory(now) {
		w.quietUntil = now.Add(busyInterval)
		return
	}
	victim, victimKiB := chooseVictim(trees, room.Held>>10)
	if victim == nil {
		w.quietUntil = now.Add(max(busyInterval, sweepShare*s.sweepCost))
		return
	}
	// One that keeps to its reservation is not ended on a forecast.
	if victimKiB <= victim.reservedMiB<<10 && room.Left >= reserveOf(*room) {
		w.quietUntil = now.Add(s.sweepCost)
		return
	}
	victim.raisePeak(victimKiB)
	victim.exit.NodeLimitMiB = room.Limit >> 20
	s.end(victim, ByNodeMemory, 0)
}

func (s *Supervisor) isReleasingMemory(now time.Time) bool {
	for _, p := range s.processes {
		wasForMemory := p.exit.Cause == ByMemoryLimit || p.exit.NodeLimitMiB > 0
		if wasForMemory && now.Sub(p.killAt) < releaseTime {
			return true
		}
	}
	return false
}

// chooseVictim returns the process that is furthest over what was reserved for it, or the largest if none is over. It
// returns nil if most of what the group holds is not theirs, but other programs' or files in /dev/shm.
func chooseVictim(trees map[*Process][]entry, groupKiB int64) (victim *Process, victimKiB int64) {
	type candidate struct {
		*Process
		kib int64
	}
	excess := func(c candidate) int64 { return c.kib - c.reservedMiB<<10 }
	var candidates []candidate
	totalKiB := int64(0)
	for p, tree := range trees {
		c := candidate{Process: p}
		for _, process := range tree {
			c.kib += heldKiB(process.pid)
		}
		totalKiB += c.kib
		// One that has been killed, and is stuck, cannot be killed again.
		if p.exit.NodeLimitMiB == 0 {
			candidates = append(candidates, c)
		}
	}
	if totalKiB < groupKiB/2 || len(candidates) == 0 {
		return nil, 0
	}
	// A process that has asked for nothing is always over, but ending a small one would not help.
	isOver := func(c candidate) bool { return excess(c) > leastExcessKiB }
	worseFirst := func(a, b candidate) int {
		if isOver(a) || isOver(b) {
			return cmp.Compare(excess(b), excess(a))
		}
		return cmp.Compare(b.kib, a.kib)
	}
	// These sizes count shared pages many times. The true ones are slow to read, so only the leaders' are read.
	isExact := map[*Process]bool{}
	for {
		slices.SortFunc(candidates, worseFirst)
		leader := &candidates[0]
		if isExact[leader.Process] || len(candidates) == 1 {
			return leader.Process, min(leader.kib, groupKiB)
		}
		leader.kib = unreclaimableKiB(trees[leader.Process])
		isExact[leader.Process] = true
	}
}
