package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Leftovers are the descendants that outlive a process, as in `tee >(sort >x)` or after a forgotten `wait`. They are waited for
// while they work, and ended once they have been idle for the process's IdleTime.

const (
	// lingerTime lets a filter in the background, as in `cmd > >(tee log)`, finish where there is no IdleTime.
	lingerTime = 500 * time.Millisecond
	// leastIdleTime is the shortest watch that tells idleness from a pause.
	leastIdleTime = time.Second
	// A daemon that only wakes now and then stays under these, in one IdleTime.
	busyShareOfCPU = 100
	leastBusyTicks = 2
	busyReadBytes  = 1 << 20
	tick           = 10 * time.Millisecond
)

// leftovers is the watch on them.
type leftovers struct {
	// activeAt is when they last worked, or else when the process exited. It is zero before that.
	activeAt time.Time
	// before is what each had used by then.
	before            map[int]use
	worked, announced bool
}

type use struct{ ticks, read, written int64 }

func useOf(process entry) use {
	var buffer [512]byte
	counters := append([]byte("\n"), readProc(process.pid, "io", buffer[:])...)
	read, _ := numberField(counters, "rchar")
	written, _ := numberField(counters, "wchar")
	return use{process.ticks, read, written}
}

// noteWork looks at whether the tree has worked since it last did.
func (l *leftovers) noteWork(tree []entry, idleTime time.Duration, now time.Time) {
	var since use
	busy, current := false, make(map[int]use, len(tree))
	for _, process := range tree {
		used, before := useOf(process), l.before[process.pid]
		current[process.pid] = used
		since = use{since.ticks + used.ticks - before.ticks, since.read + used.read - before.read, since.written + used.written - before.written}
		busy = busy || process.state == 'R' || process.state == 'D'
	}
	busyTicks := max(leastBusyTicks, int64(idleTime/busyShareOfCPU/tick))
	switch {
	case l.before == nil:
		l.before = current
	case busy || since.ticks >= busyTicks || since.read >= busyReadBytes || since.written > 0:
		l.before, l.activeAt, l.worked = current, now, true
	}
}

// mayBeWorking reports whether ending a process that has exited could cut work short.
func (p *Process) mayBeWorking(now time.Time) bool {
	return p.idleTime > 0 && (p.leftovers.worked || now.Sub(p.exit.Time) < leastIdleTime)
}

// watchLeftovers is a sweep's look at a process that has exited.
func (s *Supervisor) watchLeftovers(p *Process, tree []entry, now time.Time) {
	l := &p.leftovers
	if len(tree) == 0 && (p.drained() || s.reading && now.Sub(l.activeAt) > lingerTime) {
		s.finish(p)
		return
	}
	p.exit.HadLeftovers = true
	l.noteWork(tree, p.idleTime, now)
	if !s.reading && !p.drained() {
		// They may be blocked only because their output is not being read.
		l.activeAt = now
	}
	waited := now.Sub(p.exit.Time)
	switch {
	case p.idleTime == 0 && (p.drained() || s.reading && waited > lingerTime):
		s.end(p, ByItself, 0)
	case p.idleTime == 0:
	case now.Sub(l.activeAt) >= p.idleTime:
		p.exit.EndedIdle = namesOf(tree)
		s.end(p, ByItself, p.grace)
	case p.exit.Code != 0 && waited >= p.idleTime && s.reading:
		// No work of theirs can make it a success.
		s.end(p, ByItself, p.grace)
	case l.worked && !l.announced && waited >= 2*p.idleTime:
		l.announced = true
		p.observer.Lingering(namesOf(tree))
	}
	s.sweepBy(now.Add(s.sweepPause(min(max(waited/10, busySweep), restingSweep/4))))
}

func namesOf(tree []entry) (names []string) {
	for _, process := range tree {
		var buffer [64]byte
		name := string(bytes.TrimSpace(readProc(process.pid, "comm", buffer[:])))
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// openOrphans returns the list of the main thread's children, or -1 if the kernel keeps none. Processes are started on another
// thread, so it holds only those that have been adopted.
func openOrphans() int {
	fd, _ := unix.Open(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return fd
}

// mayHaveLeftovers spares the usual exit a sweep.
func (s *Supervisor) mayHaveLeftovers(p *Process) bool {
	if p.company || unix.Kill(-p.pid, 0) == nil {
		return true
	}
	// A daemon has left the process group.
	length, _ := unix.Pread(s.orphans, s.buffer, 0)
	for digits := range bytes.FieldsSeq(s.buffer[:max(0, length)]) {
		pid, _ := strconv.Atoi(string(digits))
		if _, seen := s.known[pid]; !seen {
			return true
		}
	}
	return false
}
