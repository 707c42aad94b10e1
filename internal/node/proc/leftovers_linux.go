package proc

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Leftovers are the descendants that outlive a process, as in `tee >(sort >x)` or after a forgotten `wait`. Each sweep
// takes a sample of them, and finds them in one of three states:
//
//   - Working. They are waited for.
//   - Active, but too little to count as work. That may be slow work, or a loop that logs for ever. They are ended
//     after activeIdleTimes times the process's IdleTime.
//   - Idle. They are ended after the process's IdleTime.

const (
	// lingerTime lets a filter in the background, as in `cmd > >(tee log)`, finish where there is no IdleTime.
	lingerTime = 500 * time.Millisecond
	// minIdleTime is the shortest watch that tells idleness from a pause.
	minIdleTime = time.Second
	// activeIdleTimes is how many IdleTimes they may be active without working.
	activeIdleTimes = 12

	// Any of these three in a second is work. The ticks are a twentieth of a CPU.
	workingTicks        = 5
	workingReadBytes    = 256 << 10
	workingWrittenBytes = 16 << 10
	// Being runnable in so many samples in a row is work too.
	workingSamples = 3
	// A daemon that wakes now and then uses fewer ticks than this between two samples.
	activeTicks = 2
)

// counters are what processes have used: clock ticks of CPU time, and bytes.
type counters struct{ ticks, read, written int64 }

func (c counters) plus(other counters) counters {
	return counters{c.ticks + other.ticks, c.read + other.read, c.written + other.written}
}

func (c counters) minus(other counters) counters {
	return counters{c.ticks - other.ticks, c.read - other.read, c.written - other.written}
}

func (c counters) isWork(within time.Duration) bool {
	seconds := int64(max(within, minIdleTime) / time.Second)
	return c.ticks >= workingTicks*seconds ||
		c.read >= workingReadBytes*seconds ||
		c.written >= workingWrittenBytes*seconds
}

// A sample is what /proc shows of leftovers at one moment.
type sample struct {
	// used has the counters of each process, by its id.
	used map[int]counters
	// runnable is set if one of them runs, or waits for a CPU or a disk.
	runnable bool
	// midway is set if one waits for its child or for a lock, as a script does that has more to do.
	midway bool
}

func takeSample(tree []entry) sample {
	s := sample{used: make(map[int]counters, len(tree))}
	for _, process := range tree {
		s.used[process.pid] = readCounters(process)
		var buffer [64]byte
		waitsIn := readProc(process.pid, "wchan", buffer[:])
		if process.isRunnable() || isFileSystemWait(waitsIn) {
			s.runnable = true
		}
		if isMidway(process, tree, waitsIn) {
			s.midway = true
		}
	}
	return s
}

func readCounters(process entry) counters {
	var buffer [512]byte
	io := append([]byte("\n"), readProc(process.pid, "io", buffer[:])...)
	read, _ := numberField(io, "rchar")
	written, _ := numberField(io, "wchar")
	return counters{process.ticks, read, written}
}

// isFileSystemWait knows the kernel functions in which FUSE and Lustre wait for their servers. Unlike NFS, they leave
// the process in the state of one that sleeps.
func isFileSystemWait(waitsIn []byte) bool {
	return slices.ContainsFunc([]string{"request_wait_answer", "fuse_", "ptlrpc_"}, func(name string) bool {
		return bytes.Contains(waitsIn, []byte(name))
	})
}

// isMidway goes by the kernel function that the process waits in.
func isMidway(process entry, tree []entry, waitsIn []byte) bool {
	// Some kernels never tell, and none does of a sleeper that is still on a busy CPU's queue.
	if len(waitsIn) == 0 || string(waitsIn) == "0" {
		return slices.ContainsFunc(tree, func(other entry) bool { return other.parent == process.pid })
	}
	return bytes.HasPrefix(waitsIn, []byte("do_wait")) || bytes.Contains(waitsIn, []byte("lock_inode_wait"))
}

// leftovers is what the samples of one process's leftovers have shown.
type leftovers struct {
	// workedAt and activeAt are when they were last seen so, or else when the process exited. They are zero before that.
	workedAt, activeAt time.Time
	// previous has the counters of the last sample.
	previous map[int]counters
	// recent is what all have used since recentFrom.
	recent     counters
	recentFrom time.Time
	// runnableSamples counts the latest samples in a row in which one was runnable.
	runnableSamples int
	everActive      bool
	// announced is set once the observer has been told of them.
	announced bool
}

func (l *leftovers) restartClocks(now time.Time) {
	l.workedAt = now
	l.activeAt = now
}

func (l *leftovers) restartRecent(now time.Time) {
	l.recent = counters{}
	l.recentFrom = now
}

// add compares a sample with the one before.
func (l *leftovers) add(s sample, idleTime time.Duration, now time.Time) {
	previous := l.previous
	l.previous = s.used
	if previous == nil {
		// On a busy node the first sample comes late, and nothing is known of the time before it.
		l.restartClocks(now)
		return
	}
	var change counters
	for pid, used := range s.used {
		change = change.plus(used.minus(previous[pid]))
	}
	sameProcesses := maps.EqualFunc(s.used, previous, func(counters, counters) bool { return true })
	if now.Sub(l.recentFrom) > idleTime {
		l.restartRecent(now)
	}
	l.recent = l.recent.plus(change)
	if s.runnable {
		l.runnableSamples++
	} else {
		l.runnableSamples = 0
	}

	working := l.recent.isWork(idleTime) || l.runnableSamples >= workingSamples
	active := s.runnable || s.midway || !sameProcesses || change.written > 0 || change.ticks >= activeTicks
	if working {
		l.workedAt = now
		l.restartRecent(now)
	}
	if working || active {
		l.activeAt = now
		l.everActive = true
	}
}

func (l *leftovers) areIdle(idleTime time.Duration, now time.Time) bool {
	return now.Sub(l.activeAt) >= idleTime || now.Sub(l.workedAt) >= activeIdleTimes*idleTime
}

// mayBeWorking reports whether ending a process that has exited could cut work short.
func (p *Process) mayBeWorking(now time.Time) bool {
	tooEarlyToTell := now.Sub(p.exit.Time) < minIdleTime
	return p.idleTime > 0 && (p.leftovers.everActive || tooEarlyToTell)
}

// outputIsOver reports whether the pipes are closed, or have been read for lingerTime since the given moment.
func (s *Supervisor) outputIsOver(p *Process, since, now time.Time) bool {
	return p.pipesClosed() || s.reading && now.Sub(since) > lingerTime
}

// watchLeftovers is what a sweep does with a process that has exited.
func (s *Supervisor) watchLeftovers(p *Process, tree []entry, now time.Time) {
	l := &p.leftovers
	if len(tree) == 0 && s.mayOwnOneInExec(p) {
		s.sweepAfter(now, busyInterval)
		return
	}
	if len(tree) == 0 && s.outputIsOver(p, l.activeAt, now) {
		s.finish(p)
		return
	}
	p.exit.HadLeftovers = true
	l.add(takeSample(tree), p.idleTime, now)
	if !s.reading && !p.pipesClosed() {
		// They may be blocked only because their output is not being read.
		l.restartClocks(now)
	}

	waited := now.Sub(p.exit.Time)
	// No work of theirs can make a failure a success.
	hopeless := p.exit.Code != 0 && waited >= p.idleTime && s.reading
	worthAnnouncing := l.everActive && !l.announced && waited >= 2*p.idleTime
	switch {
	case p.idleTime == 0:
		if s.outputIsOver(p, p.exit.Time, now) {
			s.end(p, ByItself, 0)
		}
	case l.areIdle(p.idleTime, now):
		p.exit.EndedIdle = namesOf(tree)
		s.end(p, ByItself, p.grace)
	case hopeless:
		s.end(p, ByItself, p.grace)
	case worthAnnouncing:
		l.announced = true
		p.observer.Lingering(namesOf(tree))
	}
	s.sweepAfter(now, watchfulInterval(waited/10))
}

// openOrphans opens the list of the main thread's children, or returns -1 if the kernel keeps none. Processes are
// started on another thread, so the list holds only those that have been adopted.
func openOrphans() int {
	fd, _ := unix.Open(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return fd
}

// mayHaveLeftovers is a cheap test that spares the usual exit a sweep.
func (s *Supervisor) mayHaveLeftovers(p *Process) bool {
	if p.hasDescendants || s.mayOwnOneInExec(p) {
		return true
	}
	// Signal 0 only asks whether the process group has members.
	if unix.Kill(-p.pid, 0) == nil {
		return true
	}
	// An orphan that no sweep has seen may be a daemon that has left the group.
	length, _ := unix.Pread(s.orphansFD, s.buffer, 0)
	for digits := range bytes.FieldsSeq(s.buffer[:max(0, length)]) {
		pid, _ := strconv.Atoi(string(digits))
		if _, seen := s.descendants[pid]; !seen {
			return true
		}
	}
	return false
}
