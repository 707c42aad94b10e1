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
	restingSweep = time.Second
	busySweep    = 20 * time.Millisecond
	// Sweeps that nothing waits for take at most one part in this many of a CPU.
	sweepShare = 30
)

// A descendant is remembered from sweep to sweep, as it may lose its parent and clear its environment.
type descendant struct {
	birth uint64
	// owner is the serial number of its process, or 0 if that is not known.
	owner uint64
	// With no known owner, it belongs to one of the processes up to this serial number.
	latestOwner uint64
	spared      bool
}

// spareExistingChildren leaves alone what a set-up script has started in the background.
func (s *Supervisor) spareExistingChildren() {
	s.known = map[int]descendant{}
	if reapOne(nil, nil) < 0 {
		return
	}
	children := readFamily()
	for _, process := range children.trees(children[os.Getpid()]...) {
		s.known[process.pid] = descendant{birth: process.birth, spared: true}
	}
}

// sweepInterval is short while a process with a memory limit is young, which is when most allocate.
func (p *Process) sweepInterval(now time.Time) time.Duration {
	if p.limitMiB == 0 || p.cgroup != nil {
		return restingSweep
	}
	return min(max(now.Sub(p.started)/20, busySweep), restingSweep/4)
}

func (s *Supervisor) sweepPause(wanted time.Duration) time.Duration {
	return max(wanted, min(sweepShare*s.sweepCost, 5*restingSweep))
}

func (s *Supervisor) sweep() {
	began := time.Now()
	s.reap()
	s.sweepAt, s.sweptAt = time.Time{}, began
	swept := s.serial
	trees, strays := s.attribute(readFamily())
	for _, stray := range strays {
		_ = unix.Kill(stray.pid, unix.SIGKILL)
	}
	s.occupiedGroups = slices.DeleteFunc(s.occupiedGroups, (*cgroup.Group).Remove)
	for _, p := range s.processes {
		s.measure(p, trees[p])
		p.deliverWarning(trees[p])
	}
	s.sweepCost = time.Since(began)
	for _, p := range s.processes {
		switch {
		case p.serial > swept:
			// An observer has only just started it.
		case p.ending:
			s.signal(p, trees[p], began)
		case p.reaped:
			s.watchLeftovers(p, trees[p], began)
		default:
			s.sweepBy(began.Add(s.sweepPause(p.sweepInterval(began))))
		}
	}
	if len(strays) > 0 {
		s.sweepBy(began.Add(s.sweepPause(busySweep)))
	}
}

// attribute sorts all descendants into the trees of running processes, and strays whose process has finished.
func (s *Supervisor) attribute(children family) (trees map[*Process][]entry, strays []entry) {
	oldest := s.serial + 1
	groups := make(map[int]uint64, len(s.processes))
	for serial, p := range s.processes {
		oldest, groups[p.pid] = min(oldest, serial), serial
	}
	trees = make(map[*Process][]entry, len(s.processes))
	known := make(map[int]descendant, len(s.known))
	for _, root := range children[os.Getpid()] {
		line, tree := s.identify(root, groups), children.trees(root)
		for _, process := range tree {
			line.birth = process.birth
			known[process.pid] = line
		}
		if p := s.processes[line.owner]; p != nil {
			trees[p] = append(trees[p], tree...)
		} else if !line.spared && (line.owner != 0 || line.latestOwner < oldest) {
			strays = append(strays, tree...)
		}
	}
	s.known = known
	return trees, strays
}

func (s *Supervisor) identify(root entry, groups map[int]uint64) descendant {
	if p := s.byPID[root.pid]; p != nil {
		return descendant{owner: p.serial}
	}
	if known, found := s.known[root.pid]; found && known.birth == root.birth && (known.owner != 0 || known.spared) {
		return known
	}
	if serial, found := groups[root.group]; found {
		return descendant{owner: serial}
	}
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", root.pid))
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if digits, marked := bytes.CutPrefix(variable, []byte(s.markPrefix)); marked {
			if serial, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
				return descendant{owner: serial}
			}
		}
	}
	if known, found := s.known[root.pid]; found && known.birth == root.birth {
		return known
	}
	return descendant{latestOwner: s.serial}
}

func (s *Supervisor) measure(p *Process, tree []entry) {
	resident := int64(0)
	for _, process := range tree {
		resident += process.residentKiB
		p.exit.HandlesTerm = p.exit.HandlesTerm || process.handlesTerm
	}
	p.notePeak(resident)
	p.company = len(tree) > 1
	limit := p.limitMiB * 1024
	switch {
	case limit == 0 || p.ending:
	case p.cgroup != nil:
		// The kernel kills only the largest process.
		if p.cgroup.Exhausted() {
			s.end(p, ByMemoryLimit, 0)
		}
	case resident > limit && unreclaimableKiB(tree) > limit:
		s.end(p, ByMemoryLimit, 0)
	}
}

func (s *Supervisor) signal(p *Process, tree []entry, now time.Time) {
	if p.reaped && len(tree) == 0 || now.Sub(p.killAt) > lastWait {
		s.finish(p)
		return
	}
	var signals []unix.Signal
	if !time.Now().Before(p.killAt) {
		signals = []unix.Signal{unix.SIGKILL}
	} else if !p.warned {
		p.warned, signals = true, []unix.Signal{unix.SIGTERM, unix.SIGCONT}
	}
	// One signal to the group also reaches a child that was born after /proc was read.
	grouped := slices.ContainsFunc(tree, func(process entry) bool { return process.group == p.pid })
	for _, signal := range signals {
		if grouped {
			_ = unix.Kill(-p.pid, signal)
		}
		for _, process := range tree {
			if process.group != p.pid {
				_ = unix.Kill(process.pid, signal)
			}
		}
	}
	s.sweepBy(time.Now().Add(max(busySweep, 4*s.sweepCost)))
}
