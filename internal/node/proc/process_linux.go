package proc

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// FirstSample is the age at which a process's memory and handlers are read, ahead of the next sweep.
const FirstSample = 30 * time.Millisecond

// Spec describes a process to start.
type Spec struct {
	Path, Dir string
	Args, Env []string
	// Stdin is /dev/null if it is nil. With Terminal, it controls a session that the process leads.
	Stdin    *os.File
	Terminal bool
	// Files are standard output and error. A nil one is captured.
	Files [2]*os.File
	// MergeOutput sends standard error wherever standard output goes.
	MergeOutput bool
	// Extra, if any, becomes descriptor 3.
	Extra *os.File
	// CPUs, if any, are the only ones that it may run on.
	CPUs           []int
	MemoryLimitMiB int64
	TimeLimit      time.Duration
	// MemoryGrace, if any, makes an overrun kill only its largest descendant, as the kernel would. The others have so
	// long to end by themselves.
	MemoryGrace time.Duration
	// ReservedMiB is the memory that is booked for it, which need not be a limit.
	ReservedMiB int64
	// Grace is the time between SIGTERM and SIGKILL at the time limit.
	Grace time.Duration
	// IdleTime is how long its leftovers may do nothing. At 0 they are not waited for.
	IdleTime time.Duration
	// Launch, if any, is for all that may block before the start. It may change the Path, Args, Env, Files, MergeOutput
	// and MemoryLimitMiB, and returns nil once a call of spawn has. It stays on one thread, and may run beside the loop.
	Launch func(spawn func() error) error
}

// Observer is told during Poll what a process does.
type Observer interface {
	// Output gets bytes of stream 0 (standard output) or 1. They are valid only during the call.
	Output(stream int, data []byte)
	// Lingering names the leftovers that keep a process from ending, once they have done so for a while.
	Lingering(names []string)
	// Ended comes last, when the process and its known descendants are gone.
	Ended(Exit)
}

// Cause says who ended a process.
type Cause int

// ByCaller means that End was called before the process and its leftovers had finished.
const (
	ByItself Cause = iota
	ByCaller
	ByTimeLimit
	ByMemoryLimit
	ByNodeMemory
)

// Exit is how a process ended, and what its tree used.
type Exit struct {
	Cause Cause
	// Code is as a shell gives it: 128 plus Signal, if there was one.
	Code   int
	Signal unix.Signal
	// Started is zero if it never was.
	Started, Time time.Time
	CPUTime       time.Duration
	// PeakKiB is 0 if the process was too short and too small to measure.
	PeakKiB int64
	// NodeLimitMiB is set for ByNodeMemory, and is the limit that all processes together had come to.
	NodeLimitMiB int64
	// HandlesTerm is set if any of the tree was seen to have a handler for SIGTERM.
	HandlesTerm  bool
	HadLeftovers bool
	// EndedIdle names the leftovers that were ended because they did nothing.
	EndedIdle []string
	// Err is why the process could not be started, or could not be watched and was killed.
	Err error
}

// Process is a started process and its descendants.
type Process struct {
	starting
	observer Observer
	serial   uint64
	pid      int
	started  time.Time
	// These descriptors are -1 once closed. Holding the pipes' write ends until the exit makes that one wake-up
	// instead of up to three.
	pipes, writeEnds [2]int
	pidfd            int

	limitMiB        int64
	memoryGrace     time.Duration
	reservedMiB     int64
	cgroup          *cgroup.Group
	grace, idleTime time.Duration
	leftovers       leftovers
	// Each of these is zero when it is not pending.
	firstSampleAt, timeoutAt, killAt time.Time

	exit   Exit
	reaped bool
	// A process that is ending waits for a sweep to find its tree empty.
	ending   bool
	sentTerm bool
	// warning is for the next sweep to send.
	warning unix.Signal
	// hasDescendants is set if the last sweep found any in the tree but the process itself.
	hasDescendants bool
}

func (p *Process) pipesClosed() bool { return p.pipes[0] < 0 && p.pipes[1] < 0 }

func (p *Process) raisePeak(kib int64) { p.exit.PeakKiB = max(p.exit.PeakKiB, kib) }

func (p *Process) addCPUTime(usage *unix.Rusage) {
	p.exit.CPUTime += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (e *Exit) setSignal(signal unix.Signal) {
	e.Signal = signal
	e.Code = 128 + int(signal)
}

// End sends SIGTERM to the process and all its descendants, and SIGKILL after the grace time.
func (s *Supervisor) End(p *Process, grace time.Duration) { s.end(p, ByCaller, grace) }

func (s *Supervisor) end(p *Process, cause Cause, grace time.Duration) {
	if p.IsStarting() {
		p.callOff(grace)
		return
	}
	now := time.Now()
	cutsWorkShort := !p.reaped || !p.ending && p.mayBeWorking(now)
	if p.exit.Cause == ByItself && cutsWorkShort {
		p.exit.Cause = cause
	}
	p.killAt = earliest(p.killAt, now.Add(grace))
	p.timeoutAt = time.Time{}
	p.ending = true
	// The sweep sends the signals, as it must see who descends from whom before any of them dies.
	s.sweepBy(now)
}

// exited takes the status of the process itself. Its descendants may live on.
func (s *Supervisor) exited(p *Process, status unix.WaitStatus, usage *unix.Rusage) {
	p.reaped = true
	p.firstSampleAt = time.Time{}
	p.exit.Time = time.Now()
	p.exit.Code = status.ExitStatus()
	if status.Signaled() {
		p.exit.setSignal(status.Signal())
	}
	p.leftovers.restartClocks(p.exit.Time)
	p.addCPUTime(usage)
	if s.exceedsOwnPeak(usage.Maxrss) {
		p.raisePeak(usage.Maxrss)
	}
	s.closeFDs(&p.pidfd, &p.writeEnds[0], &p.writeEnds[1])
	s.drain(p)
	s.finishIfDone(p)
}

// exceedsOwnPeak reports whether a child's ru_maxrss is its own: the figure starts from the peak of its parent.
func (s *Supervisor) exceedsOwnPeak(kib int64) bool {
	const counterSlackKiB = 2048
	if kib <= s.ownPeakKiB+counterSlackKiB {
		return false
	}
	// This process may have grown since its peak was last read.
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own)
	s.ownPeakKiB = own.Maxrss
	return kib > s.ownPeakKiB+counterSlackKiB
}

// finishIfDone is the usual end, which needs no sweep. It leaves any other to one.
func (s *Supervisor) finishIfDone(p *Process) {
	if !p.reaped {
		return
	}
	switch {
	case p.ending:
		s.sweepBy(time.Now())
	case !p.pipesClosed():
		p.leftovers.restartClocks(time.Now())
		s.sweepAfter(latest(p.exit.Time, s.sweptAt), busyInterval)
	case s.mayHaveLeftovers(p):
		s.sweepBy(time.Now())
	default:
		s.finish(p)
	}
}

// finish forgets the process, and tells its observer how it has ended.
func (s *Supervisor) finish(p *Process) {
	s.drain(p)
	s.closeAll(p)
	if !p.reaped {
		// It has outlasted killTimeout.
		p.exit.Time = time.Now()
		p.exit.setSignal(unix.SIGKILL)
		delete(s.byPID, p.pid)
	}
	if p.exit.HadLeftovers {
		p.exit.Time = time.Now()
	}
	if p.cgroup != nil {
		if p.cgroup.Exhausted() && p.exit.Cause == ByItself {
			p.exit.Cause = ByMemoryLimit
		}
		if !p.cgroup.Remove() {
			s.occupiedGroups = append(s.occupiedGroups, p.cgroup)
		}
	}
	if p.exit.Cause == ByMemoryLimit {
		p.raisePeak(p.limitMiB * 1024)
	}
	delete(s.processes, p.serial)
	s.sweepAfter(s.sweptAt, quietInterval)
	p.observer.Ended(p.exit)
}

// checkDeadlines acts on those of the process's deadlines that have passed, and asks to be woken for the next.
func (s *Supervisor) checkDeadlines(p *Process, now time.Time) {
	if isDue(p.firstSampleAt, now) {
		p.takeFirstSample()
	}
	if isDue(p.timeoutAt, now) {
		s.end(p, ByTimeLimit, p.grace)
	}
	s.checkBy(p.firstSampleAt)
	s.checkBy(p.timeoutAt)
}

func (p *Process) takeFirstSample() {
	p.firstSampleAt = time.Time{}
	var buffer [4096]byte
	status := readProc(p.pid, "status", buffer[:])
	peak, _ := numberField(status, "VmHWM")
	p.raisePeak(peak)
	if handles(status, unix.SIGTERM) {
		p.exit.HandlesTerm = true
	}
}
