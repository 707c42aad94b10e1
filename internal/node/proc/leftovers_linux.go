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
// while they work, and ended once they have been idle for the process's IdleTime. Those that only stir may be slow work, or
// a loop that logs for ever, and get a longer time.

const (
	// lingerTime lets a filter in the background, as in `cmd > >(tee log)`, finish where there is no IdleTime.
	lingerTime = 500 * time.Millisecond
	// leastIdleTime is the shortest watch that tells idleness from a pause.
	leastIdleTime = time.Second
	// stirringTimes is how many IdleTimes they may stir without working.
	stirringTimes = 12
	// Work is a twentieth of a CPU, one of these rates a second, or being ready to run at several looks in a row.
	workingTicks, workingReadBytes, workingWrittenBytes = 5, 256 << 10, 16 << 10
	workingLooks                                        = 3
	// A daemon that wakes now and then stays under this.
	stirringTicks = 2
)

// leftovers is the watch on them.
type leftovers struct {
	// workedAt and stirredAt are when they last did so, or else when the process exited. They are zero before that.
	workedAt, stirredAt time.Time
	// before is what each had used at the last look, and recent what all have used since recentFrom.
	before             map[int]use
	recent             use
	recentFrom         time.Time
	readyLooks         int
	stirred, announced bool
}

type use struct{ ticks, read, written int64 }

func (u use) plus(times int64, other use) use {
	return use{u.ticks + times*other.ticks, u.read + times*other.read, u.written + times*other.written}
}

func (u use) isWork(within time.Duration) bool {
	seconds := int64(max(within, leastIdleTime) / time.Second)
	return u.ticks >= workingTicks*seconds || u.read >= workingReadBytes*seconds || u.written >= workingWrittenBytes*seconds
}

func useOf(process entry) use {
	var buffer [512]byte
	counters := append([]byte("\n"), readProc(process.pid, "io", buffer[:])...)
	read, _ := numberField(counters, "rchar")
	written, _ := numberField(counters, "wchar")
	return use{process.ticks, read, written}
}

// hasMoreToDo is true of a process that waits for its child or for a lock, as a script does half way.
func hasMoreToDo(process entry) bool {
	var buffer [64]byte
	waitsIn := readProc(process.pid, "wchan", buffer[:])
	return bytes.HasPrefix(waitsIn, []byte("do_wait")) || bytes.Contains(waitsIn, []byte("lock_inode_wait"))
}

func (l *leftovers) restart(now time.Time) { l.workedAt, l.stirredAt = now, now }

// look notes what the tree has done since the last look.
func (l *leftovers) look(tree []entry, idleTime time.Duration, now time.Time) {
	var since use
	ready, current := false, make(map[int]use, len(tree))
	for _, process := range tree {
		current[process.pid] = useOf(process)
		since = since.plus(1, current[process.pid]).plus(-1, l.before[process.pid])
		ready = ready || process.state == 'R' || process.state == 'D'
	}
	isFirst := l.before == nil
	if l.before = current; isFirst {
		return
	}
	if now.Sub(l.recentFrom) > idleTime {
		l.recent, l.recentFrom = use{}, now
	}
	l.recent, l.readyLooks = l.recent.plus(1, since), l.readyLooks+1
	if !ready {
		l.readyLooks = 0
	}
	switch {
	case l.recent.isWork(idleTime) || l.readyLooks >= workingLooks:
		l.restart(now)
		l.recent, l.recentFrom, l.stirred = use{}, now, true
	case ready || since.written > 0 || since.ticks >= stirringTicks || slices.ContainsFunc(tree, hasMoreToDo):
		l.stirredAt, l.stirred = now, true
	}
}

func (l *leftovers) areIdle(idleTime time.Duration, now time.Time) bool {
	return now.Sub(l.stirredAt) >= idleTime || now.Sub(l.workedAt) >= stirringTimes*idleTime
}

// mayBeWorking reports whether ending a process that has exited could cut work short.
func (p *Process) mayBeWorking(now time.Time) bool {
	return p.idleTime > 0 && (p.leftovers.stirred || now.Sub(p.exit.Time) < leastIdleTime)
}

// watchLeftovers is a sweep's look at a process that has exited.
func (s *Supervisor) watchLeftovers(p *Process, tree []entry, now time.Time) {
	l := &p.leftovers
	if len(tree) == 0 && (p.drained() || s.reading && now.Sub(l.stirredAt) > lingerTime) {
		s.finish(p)
		return
	}
	p.exit.HadLeftovers = true
	l.look(tree, p.idleTime, now)
	if !s.reading && !p.drained() {
		// They may be blocked only because their output is not being read.
		l.restart(now)
	}
	waited := now.Sub(p.exit.Time)
	switch {
	case p.idleTime == 0 && (p.drained() || s.reading && waited > lingerTime):
		s.end(p, ByItself, 0)
	case p.idleTime == 0:
	case l.areIdle(p.idleTime, now):
		p.exit.EndedIdle = namesOf(tree)
		s.end(p, ByItself, p.grace)
	case p.exit.Code != 0 && waited >= p.idleTime && s.reading:
		// No work of theirs can make it a success.
		s.end(p, ByItself, p.grace)
	case l.stirred && !l.announced && waited >= 2*p.idleTime:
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
