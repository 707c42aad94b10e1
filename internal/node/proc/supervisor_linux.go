package proc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// Options change how a Supervisor works.
type Options struct {
	// NoCgroups enforces memory limits by sampling even where a cgroup is writable.
	NoCgroups bool
	// Warn hears of what does not work as it should.
	Warn func(error)
}

// Supervisor owns every child of this process, and reaps them all: nothing else may start one while it runs.
// Only Wake may be called from outside the function given to Supervise.
type Supervisor struct {
	epoll, wakeFD, orphans int
	warn                   func(error)
	// reading is as in the current Poll.
	reading bool
	// broken is why no more can be started.
	broken     error
	devNull    *os.File
	hasPidfds  bool
	markPrefix string
	starter    *starter

	serial    uint64
	processes map[uint64]*Process
	// byPID has those not yet reaped.
	byPID  map[int]*Process
	byFD   map[int]*Process
	events []unix.EpollEvent
	buffer []byte

	checkAt          time.Time
	sweepAt, sweptAt time.Time
	sweepCost        time.Duration
	known            map[int]descendant
	ownPeakKiB       int64

	cgroups                       *cgroup.Parent
	triedCgroups, warnedOfCgroups bool
	occupiedGroups                []*cgroup.Group
}

// Supervise calls run on a thread of its own, and then kills whatever is left. It may be called once in a process.
func Supervise(options Options, run func(*Supervisor) error) error {
	s, err := newSupervisor(options)
	if err != nil {
		return fmt.Errorf("cannot supervise processes: %w", err)
	}
	return onSideThread(func() error {
		defer s.close()
		return run(s)
	})
}

// onSideThread runs work on one thread that is not the main one; see cgroup.Group.Admit.
func onSideThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if unix.Gettid() == os.Getpid() {
			result <- onSideThread(work)
		} else {
			result <- work()
		}
	}()
	return <-result
}

func newSupervisor(options Options) (*Supervisor, error) {
	s := &Supervisor{
		markPrefix: fmt.Sprintf("%s=%d-", MarkVariable, os.Getpid()),
		processes:  map[uint64]*Process{}, byPID: map[int]*Process{}, byFD: map[int]*Process{},
		events: make([]unix.EpollEvent, 128), buffer: make([]byte, 64<<10),
		sweptAt: time.Now(), triedCgroups: options.NoCgroups, starter: newStarter(), orphans: openOrphans(), warn: options.Warn,
	}
	var errs [3]error
	s.epoll, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	s.wakeFD, errs[1] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	s.devNull, errs[2] = os.Open(os.DevNull)
	if err := errors.Join(errors.Join(errs[:]...), AdoptOrphans(), s.watch(s.wakeFD, nil)); err != nil {
		return nil, err
	}
	if fd, err := unix.PidfdOpen(os.Getpid(), 0); err == nil {
		s.hasPidfds = unix.Close(fd) == nil
	}
	// Kernels before 5.3 have none.
	if !s.hasPidfds {
		exits := make(chan os.Signal, 1)
		signal.Notify(exits, unix.SIGCHLD)
		go func() {
			for range exits {
				s.Wake()
			}
		}()
	}
	s.spareExistingChildren()
	return s, nil
}

// The descriptors stay open, since Wake may still be called.
func (s *Supervisor) close() {
	KillDescendants()
	if s.cgroups != nil {
		cgroup.RemoveLeftovers(os.Getpid())
	}
}

// Wake makes Poll return.
func (s *Supervisor) Wake() {
	_, _ = unix.Write(s.wakeFD, binary.NativeEndian.AppendUint64(nil, 1))
}

func (s *Supervisor) watch(fd int, p *Process) error {
	if fd < 0 {
		return nil
	}
	s.byFD[fd] = p
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
}

func (s *Supervisor) closeFD(fds ...*int) {
	for _, fd := range fds {
		if *fd >= 0 {
			delete(s.byFD, *fd)
			_ = unix.Close(*fd)
			*fd = -1
		}
	}
}

func (s *Supervisor) closeAll(p *Process) {
	s.closeFD(&p.pidfd, &p.writeEnds[0], &p.writeEnds[1], &p.pipes[0], &p.pipes[1])
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s *Supervisor) wakeBy(deadline time.Time)  { s.checkAt = earlier(s.checkAt, deadline) }
func (s *Supervisor) sweepBy(deadline time.Time) { s.sweepAt = earlier(s.sweepAt, deadline) }

// Poll waits for events, at most until the deadline (zero for none), and tells the observers. If reading is false
// it leaves output in the pipes, which holds back the processes that write it.
// After an error it cannot go on.
func (s *Supervisor) Poll(deadline time.Time, reading bool) error {
	s.reading = reading
	timeout := -1
	if deadline = earlier(deadline, earlier(s.checkAt, s.sweepAt)); !deadline.IsZero() {
		timeout = int(min(max(0, time.Until(deadline)+time.Millisecond-1), time.Hour) / time.Millisecond)
	}
	if reading {
		s.pollAll(timeout)
	} else {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.wakeFD), Events: unix.POLLIN}}, timeout)
		_, _ = unix.Read(s.wakeFD, s.buffer[:8])
		s.reap()
	}
	now := time.Now()
	if !s.checkAt.IsZero() && !now.Before(s.checkAt) {
		s.checkAt = time.Time{}
		for _, p := range s.processes {
			s.checkTimes(p, now)
		}
	}
	if !s.sweepAt.IsZero() && !now.Before(s.sweepAt) {
		s.sweep()
	}
	return s.broken
}

func (s *Supervisor) pollAll(timeout int) {
	n, err := unix.EpollWait(s.epoll, s.events, timeout)
	if err != nil && !errors.Is(err, unix.EINTR) {
		s.broken = os.NewSyscallError("epoll_wait", err)
	}
	mayHaveExited := false
	for _, event := range s.events[:max(n, 0)] {
		switch fd, p := int(event.Fd), s.byFD[int(event.Fd)]; {
		case fd == s.wakeFD:
			_, _ = unix.Read(fd, s.buffer[:8])
			mayHaveExited = mayHaveExited || !s.hasPidfds
		case p == nil:
		case fd == p.pidfd:
			mayHaveExited = true
		case fd == p.pipes[0]:
			s.readPipe(p, 0)
			s.finishIfDone(p)
		default:
			s.readPipe(p, 1)
			s.finishIfDone(p)
		}
	}
	if mayHaveExited {
		s.reap()
	}
}

// readPipe reports whether there may be more to read at once.
func (s *Supervisor) readPipe(p *Process, stream int) bool {
	n, err := unix.Read(p.pipes[stream], s.buffer)
	switch {
	case n > 0:
		p.observer.Output(stream, s.buffer[:n])
		return true
	case !errors.Is(err, unix.EAGAIN):
		s.closeFD(&p.pipes[stream])
	}
	return false
}

// drain reads what the pipes hold. It is bounded, by the most that one can hold, since a descendant may write on.
func (s *Supervisor) drain(p *Process) {
	const mostReads = 17
	for stream := range p.pipes {
		for range mostReads {
			if p.pipes[stream] < 0 || !s.readPipe(p, stream) {
				break
			}
		}
	}
}

func (s *Supervisor) reap() {
	var status unix.WaitStatus
	var usage unix.Rusage
	for pid := reapOne(&status, &usage); pid > 0; pid = reapOne(&status, &usage) {
		if p := s.byPID[pid]; p != nil {
			delete(s.byPID, pid)
			s.exited(p, status, &usage)
		} else if owner := s.processes[s.known[pid].owner]; owner != nil {
			owner.noteUsage(&usage)
		}
	}
}
