package proc

import (
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// noPID is the id of a process that is starting. No process or group has it.
const noPID = math.MaxInt32

// starting is what the loop knows of a process until its launch has returned.
type starting struct {
	launch *launch
	// awaySince is when the launch began, if it runs beside the loop.
	awaySince time.Time
	// endGrace is from a call of End.
	endGrace time.Duration
	// reapedEarly is the end of a child that was quicker than its launch.
	reapedEarly *reaped
}

type reaped struct {
	pid    int
	status unix.WaitStatus
	usage  unix.Rusage
}

// Start has the next Poll start a process, in a group of its own. The spec is the supervisor's from here on. If the
// process cannot be started, its observer gets an Exit with an Err: a syscall.Errno if the program is the cause.
func (s *Supervisor) Start(spec *Spec, observer Observer) (*Process, error) {
	copies, err := spec.copyInherited()
	if err != nil {
		return nil, err
	}
	s.serial++
	blank := Process{serial: s.serial, pid: noPID, pipes: [2]int{-1, -1}, writeEnds: [2]int{-1, -1}, pidfd: -1}
	p := new(blank)
	p.observer = observer
	p.grace = spec.Grace
	p.memoryGrace = spec.MemoryGrace
	p.reservedMiB = max(spec.ReservedMiB, spec.MemoryLimitMiB)
	if spec.IdleTime > 0 {
		p.idleTime = max(spec.IdleTime, minIdleTime)
	}
	p.launch = &launch{supervisor: s, spec: spec, copies: copies, draft: blank}
	s.processes[p.serial] = p
	s.queued = append(s.queued, p)
	return p, nil
}

// IsStarting is true until the process's Launch has returned.
func (p *Process) IsStarting() bool { return p.launch != nil }

// adopt takes over from a launch that has returned.
func (s *Supervisor) adopt(p *Process) {
	was := p.starting
	p.starting = starting{}
	l := was.launch
	if l.err != nil {
		s.failToStart(p, l)
		return
	}
	p.pid = int(l.pid.Load())
	p.pipes = l.draft.pipes
	p.writeEnds = l.draft.writeEnds
	p.cgroup = l.draft.cgroup
	p.limitMiB = l.draft.limitMiB
	p.started = l.draft.started
	p.exit.Started = p.started
	hasExited := was.reapedEarly != nil && was.reapedEarly.pid == p.pid
	if err := s.watchAll(p, hasExited); err != nil {
		p.exit.Err = fmt.Errorf("the node cannot watch one more process: %w", err)
		s.End(p, 0)
	}
	p.firstSampleAt = p.started.Add(FirstSample)
	if limit := l.spec.TimeLimit; limit > 0 {
		// The wait for a file system to deliver the program is not the process's own time.
		p.timeoutAt = time.Now().Add(limit)
	}
	if l.calledOff.Load() {
		s.End(p, was.endGrace)
	}
	s.checkBy(p.firstSampleAt)
	s.checkBy(p.timeoutAt)
	s.sweepAfter(s.sweptAt, p.sweepInterval(p.started))
	if hasExited {
		s.exited(p, was.reapedEarly.status, &was.reapedEarly.usage)
	}
}

func (s *Supervisor) watchAll(p *Process, hasExited bool) error {
	if !hasExited {
		s.byPID[p.pid] = p
	}
	if !hasExited && s.hasPidfds {
		pidfd, err := unix.PidfdOpen(p.pid, 0)
		if err != nil {
			return err
		}
		p.pidfd = pidfd
	}
	for _, fd := range [...]int{p.pipes[0], p.pipes[1], p.pidfd} {
		if err := s.watch(fd, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *Supervisor) failToStart(p *Process, l *launch) {
	p.exit.Time = time.Now()
	if l.calledOff.Load() {
		p.exit.Cause = ByCaller
		p.exit.setSignal(unix.SIGKILL)
	} else {
		p.exit.Err = l.err
	}
	delete(s.processes, p.serial)
	p.observer.Ended(p.exit)
	// The caller of Poll has something to act on.
	s.Wake()
}

// callOff is End for a process that is starting. It ends when its launch returns, which SIGKILL may bring about.
func (p *Process) callOff(grace time.Duration) {
	wasCalledOff := p.launch.calledOff.Swap(true)
	if !wasCalledOff || grace < p.endGrace {
		p.endGrace = grace
	}
	pid := int(p.launch.pid.Load())
	if pid == 0 || p.reapedEarly != nil && p.reapedEarly.pid == pid {
		return
	}
	if child, exists := readEntry(pid); exists && child.isBeforeExec {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

// startingWith returns the process whose launch has made the child and not yet returned, or nil.
func (s *Supervisor) startingWith(pid int) *Process {
	s.kernel.forking.Lock()
	defer s.kernel.forking.Unlock()
	i := slices.IndexFunc(s.away, func(p *Process) bool { return int(p.launch.pid.Load()) == pid })
	if i < 0 {
		return nil
	}
	return s.away[i]
}
