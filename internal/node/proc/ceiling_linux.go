package proc

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// When a cgroup above all the processes reaches its limit, the kernel may kill the agent, and under Kubernetes it kills
// everything in the group. So the supervisor watches those groups, and ends one process just before. To choose it and
// to get its memory back takes time, for which the others are paused.

const (
	// The time between two looks at a group is half of that in which it could fill up, within these bounds.
	minLookInterval, maxLookInterval = 5 * time.Millisecond, quietInterval
	// fillRate is the bytes that one CPU can touch in a second. More than maxFillers add little.
	fillRate, maxFillers = 4 << 30, 8
	// A group is full when less than a part of its limit is left, within these bounds. The rest holds programs' code.
	reservePart, minReserve, maxReserve = 64, 24 << 20, 256 << 20
	// It is full sooner by what it grows in lateLook, which is how long a busy node may keep the supervisor waiting, but
	// never while widestMarginPart is left: a process that grows fast may still stop in time.
	lateLook, widestMarginPart = 50 * time.Millisecond, 8
	// growthHalfLife is how long a spurt is remembered.
	growthHalfLife = 200 * time.Millisecond
	// leastExcessKiB is by how much a process must be over its reservation for that to count.
	leastExcessKiB = 16 << 10
	// releaseTime is how long the memory of a killed process is waited for.
	releaseTime = time.Second
)

// ceilingWatch follows the groups that limit this process's memory.
type ceilingWatch struct {
	// ceilings is nil before the first look.
	ceilings []watchedCeiling
	// The next look is due at lookAt, and the last was at lookedAt.
	lookAt, lookedAt time.Time
	// full is set from a look that has found a group to be so, until the sweep that follows.
	full *watchedCeiling
	// Before quietUntil a full group causes no sweep, as the last one found no process to blame.
	quietUntil time.Time
	paused     []*Process
}

// A watchedCeiling is as at the last look.
type watchedCeiling struct {
	group cgroup.Ceiling
	cgroup.Headroom
	// growth is in bytes a second.
	growth float64
}

func (c *watchedCeiling) reserve() int64 {
	return min(max(c.Limit/reservePart, minReserve), maxReserve)
}

func (c *watchedCeiling) forecast() int64 { return int64(c.growth * lateLook.Seconds()) }

// watchCeilings has a sweep run at once if a group is about to be full.
func (s *Supervisor) watchCeilings(now time.Time) {
	w := &s.ceilingWatch
	if w.ceilings == nil {
		w.ceilings = []watchedCeiling{}
		for _, group := range cgroup.Ceilings("/") {
			w.ceilings = append(w.ceilings, watchedCeiling{group: group})
		}
	}
	if len(w.ceilings) == 0 || len(s.processes) == 0 {
		w.paused = nil
		return
	}
	if !now.Before(w.lookAt) {
		w.look(now)
	}
	switch {
	case w.full != nil:
		// A group that stays full without growing is no reason to hold up work.
		if w.full.forecast() > 1<<20 {
			s.pauseAll()
		}
		s.sweepBy(now)
	case len(w.paused) > 0 && !s.awaitsRelease(now):
		s.resumeAll()
	}
	s.checkBy(w.lookAt)
}

func (w *ceilingWatch) look(now time.Time) {
	interval := maxLookInterval
	elapsed := max(now.Sub(w.lookedAt), minLookInterval).Seconds()
	for i := range w.ceilings {
		c := &w.ceilings[i]
		room, isLimited := c.group.Headroom()
		if !isLimited {
			continue
		}
		c.growth = max(float64(room.Held-c.Held)/elapsed, c.growth*math.Exp2(-elapsed/growthHalfLife.Seconds()))
		c.Headroom = room
		spare := c.Left - min(c.reserve()+c.forecast(), c.Limit/widestMarginPart)
		if spare < 0 && now.After(w.quietUntil) {
			w.full = c
		}
		secondsToFill := float64(spare) / (fillRate * float64(min(runtime.NumCPU(), maxFillers)))
		interval = min(interval, time.Duration(min(secondsToFill, 60)*float64(time.Second))/2)
	}
	if len(w.paused) > 0 {
		interval = 0
	}
	w.lookedAt = now
	w.lookAt = now.Add(max(interval, minLookInterval))
}

// pauseAll goes by process groups, as there is no time to find the descendants that have left theirs.
func (s *Supervisor) pauseAll() {
	w := &s.ceilingWatch
	if len(w.paused) > 0 {
		return
	}
	for _, p := range s.byPID {
		_ = unix.Kill(-p.pid, unix.SIGSTOP)
		w.paused = append(w.paused, p)
	}
}

func (s *Supervisor) resumeAll() {
	w := &s.ceilingWatch
	for _, p := range w.paused {
		if s.processes[p.serial] != nil {
			_ = unix.Kill(-p.pid, unix.SIGCONT)
		}
	}
	w.paused = nil
}

// makeRoom is what a sweep does about a full group.
func (s *Supervisor) makeRoom(trees map[*Process][]entry, now time.Time) {
	w := &s.ceilingWatch
	full := w.full
	w.full = nil
	if full == nil || s.awaitsRelease(now) {
		return
	}
	victim, victimKiB := chooseVictim(trees, full.Held>>10)
	switch {
	case victim == nil:
		w.quietUntil = now.Add(max(busyInterval, sweepShare*s.sweepCost))
		s.resumeAll()
	case victimKiB <= victim.reservedMiB<<10 && full.Left >= full.reserve():
		// One that keeps to its reservation is not ended on a forecast.
		w.lookAt = time.Now().Add(minLookInterval)
		s.resumeAll()
	default:
		victim.raisePeak(victimKiB)
		victim.exit.NodeLimitMiB = full.Limit >> 20
		s.end(victim, ByNodeMemory, 0)
	}
}

// awaitsRelease reports whether a process has just been killed for its memory, and may still hold some.
func (s *Supervisor) awaitsRelease(now time.Time) bool {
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
		// One that has been killed cannot be killed again.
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
