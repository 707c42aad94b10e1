package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// A sweep reads all of /proc to measure each tree, to signal those that are ending, and to kill what finished
// processes left behind. That is too slow to do at every exit, so it runs on a timer.

const (
	// These are the times between sweeps when nothing depends on the next, and when something does.
	quietInterval = time.Second
	busyInterval  = 20 * time.Millisecond
	// Sweeps that nothing waits for take at most one part in this many of a CPU.
	sweepShare = 30
	// execTimeout is how long a running process with no mark is taken to be in the middle of an exec.
	execTimeout = 5 * time.Second
)

// A descendant is remembered from sweep to sweep, as it may lose its parent and clear its environment.
type descendant struct {
	birth uint64
	// owner is the serial number of its process, or 0 if that is not known.
	owner uint64
	// With no known owner, it belongs to one of the processes up to this serial number.
	latestOwner uint64
	firstSeen   time.Time
	// mayBeInExec is set if its mark could not be read, but may show in the next sweep.
	mayBeInExec bool
	// spared is set for one that was there before the supervisor.
	spared bool
}

// spareExistingChildren leaves alone what a set-up script has started in the background.
func (s *Supervisor) spareExistingChildren() {
	s.descendants = map[int]descendant{}
	hasNone := reapOne(nil, nil) < 0
	if hasNone {
		return
	}
	for _, process := range readDescendants() {
		s.descendants[process.pid] = descendant{birth: process.birth, spared: true}
	}
}

// sweepInterval is short while a process with a memory limit is young, which is when most allocate.
func (p *Process) sweepInterval(now time.Time) time.Duration {
	if p.limitMiB == 0 || p.cgroup != nil {
		return quietInterval
	}
	return watchfulInterval(now.Sub(p.started) / 20)
}

// watchfulInterval bounds the time between sweeps for a tree that must be watched closely.
func watchfulInterval(wanted time.Duration) time.Duration {
	return min(max(wanted, busyInterval), quietInterval/4)
}

// sweepBy has a sweep run at the given time, or sooner.
func (s *Supervisor) sweepBy(deadline time.Time) { s.sweepAt = earliest(s.sweepAt, deadline) }

// sweepAfter is sweepBy with an interval, which it stretches if sweeps would take more than their share.
func (s *Supervisor) sweepAfter(from time.Time, interval time.Duration) {
	affordable := min(sweepShare*s.sweepCost, 5*quietInterval)
	s.sweepBy(from.Add(max(interval, affordable)))
}

func (s *Supervisor) sweep() {
	began := time.Now()
	s.reap()
	s.sweepAt = time.Time{}
	s.sweptAt = began
	newestSwept := s.serial
	trees, strays := s.sortDescendants(readProcessTable())
	for _, stray := range strays {
		_ = unix.Kill(stray.pid, unix.SIGKILL)
	}
	s.occupiedGroups = slices.DeleteFunc(s.occupiedGroups, (*cgroup.Group).Remove)
	for _, p := range s.processes {
		s.measure(p, trees[p])
		p.deliverWarning(trees[p])
	}
	s.sweepCost = time.Since(began)
	s.makeRoom(trees, began)

	for _, p := range s.processes {
		switch {
		case p.serial > newestSwept:
			// An observer has only just started it.
		case p.ending:
			s.terminate(p, trees[p], began)
		case p.reaped:
			s.watchLeftovers(p, trees[p], began)
		default:
			s.sweepAfter(began, p.sweepInterval(began))
		}
	}
	if len(strays) > 0 {
		s.sweepAfter(began, busyInterval)
	}
}

// sortDescendants returns the trees of the processes that have not finished, and the strays, whose process has.
func (s *Supervisor) sortDescendants(table processTable) (trees map[*Process][]entry, strays []entry) {
	oldestUnfinished := s.serial + 1
	ownerOfGroup := make(map[int]uint64, len(s.processes))
	for serial, p := range s.processes {
		oldestUnfinished = min(oldestUnfinished, serial)
		ownerOfGroup[p.pid] = serial
	}
	trees = make(map[*Process][]entry, len(s.processes))
	descendants := make(map[int]descendant, len(s.descendants))
	s.latestOwnerInExec = 0
	for _, child := range table[os.Getpid()] {
		origin := s.identify(child, ownerOfGroup)
		if origin.mayBeInExec {
			s.latestOwnerInExec = max(s.latestOwnerInExec, origin.latestOwner)
		}
		tree := table.trees(child)
		for _, process := range tree {
			origin.birth = process.birth
			descendants[process.pid] = origin
		}
		if p := s.processes[origin.owner]; p != nil {
			trees[p] = append(trees[p], tree...)
			continue
		}
		ownerHasFinished := origin.owner != 0 || origin.latestOwner < oldestUnfinished
		if ownerHasFinished && !origin.spared {
			strays = append(strays, tree...)
		}
	}
	s.descendants = descendants
	return trees, strays
}

// identify finds whose a child of this process is: by its id, an earlier sweep, its process group, or its mark.
func (s *Supervisor) identify(child entry, ownerOfGroup map[int]uint64) descendant {
	if p := s.byPID[child.pid]; p != nil {
		return descendant{owner: p.serial}
	}
	earlier, found := s.descendants[child.pid]
	seenBefore := found && earlier.birth == child.birth
	settled := earlier.owner != 0 || earlier.spared
	if seenBefore && settled {
		return earlier
	}
	if serial, found := ownerOfGroup[child.group]; found {
		return descendant{owner: serial}
	}
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", child.pid))
	if serial, found := s.markIn(environment); found {
		return descendant{owner: serial}
	}
	unowned := earlier
	if !seenBefore {
		unowned = descendant{latestOwner: s.serial, firstSeen: s.sweptAt}
	}
	// An exec cuts the reading of the environment short.
	stillStarting := child.isRunnable() && s.sweptAt.Sub(unowned.firstSeen) < execTimeout
	unowned.mayBeInExec = !seenBefore || stillStarting
	return unowned
}

// Owns reports whether the last sweep has found that a process id is in the process's tree.
func (s *Supervisor) Owns(p *Process, pid int) bool {
	found, isKnown := s.descendants[pid]
	return isKnown && found.owner == p.serial
}

// mayOwnOneInExec reports whether the next sweep may find that the process has a descendant after all.
func (s *Supervisor) mayOwnOneInExec(p *Process) bool { return p.serial <= s.latestOwnerInExec }

// markIn returns the serial number in an environment's MarkVariable, if this supervisor has set that.
func (s *Supervisor) markIn(environment []byte) (serial uint64, found bool) {
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		digits, marked := bytes.CutPrefix(variable, []byte(s.markPrefix))
		if !marked {
			continue
		}
		if serial, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
			return serial, true
		}
	}
	return 0, false
}

// measure notes what the tree uses, and ends it if that is too much memory.
func (s *Supervisor) measure(p *Process, tree []entry) {
	residentKiB := int64(0)
	for _, process := range tree {
		residentKiB += process.residentKiB
		if process.handlesTerm {
			p.exit.HandlesTerm = true
		}
	}
	p.raisePeak(residentKiB)
	p.hasDescendants = slices.ContainsFunc(tree, func(process entry) bool { return process.pid != p.pid })
	isInMemoryGrace := p.exit.Cause == ByMemoryLimit && p.memoryGrace > 0
	if (!p.ending || isInMemoryGrace) && p.exceedsMemoryLimit(tree, residentKiB) {
		s.endForMemory(p, tree)
	}
}

// terminate is what a sweep does with a process that is ending.
func (s *Supervisor) terminate(p *Process, tree []entry, now time.Time) {
	gone := p.reaped && len(tree) == 0
	if gone || now.Sub(p.killAt) > killTimeout {
		s.finish(p)
		return
	}
	if isDue(p.killAt, time.Now()) {
		p.signalTree(tree, unix.SIGKILL)
	} else if !p.sentTerm {
		p.sentTerm = true
		p.signalTree(tree, unix.SIGTERM)
		// A process that is stopped could not handle it.
		p.signalTree(tree, unix.SIGCONT)
	}
	s.sweepBy(time.Now().Add(max(busyInterval, 4*s.sweepCost)))
}

func (p *Process) signalTree(tree []entry, signal unix.Signal) {
	inGroup := func(process entry) bool { return process.group == p.pid }
	// One signal to the group also reaches a child that was born after /proc was read.
	if slices.ContainsFunc(tree, inGroup) {
		_ = unix.Kill(-p.pid, signal)
	}
	for _, process := range tree {
		if !inGroup(process) {
			_ = unix.Kill(process.pid, signal)
		}
	}
}
