package proc

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Poll starts processes, waits for events, at most until the deadline (zero for none), and tells the observers. If
// reading is false it leaves output in the pipes, which holds back the processes that write it.
// After an error it cannot go on.
func (s *Supervisor) Poll(deadline time.Time, reading bool) error {
	s.reading = reading
	if err := s.launchQueued(); err != nil {
		return err
	}
	timeout := pollTimeout(earliest(deadline, earliest(s.checkAt, s.sweepAt)))
	if reading {
		s.pollAll(timeout)
	} else {
		s.pollWakeOnly(timeout)
	}
	s.adoptThoseBack()
	now := time.Now()
	if isDue(s.checkAt, now) {
		s.checkAt = time.Time{}
		for _, p := range s.processes {
			s.checkDeadlines(p, now)
		}
	}
	s.watchCeilings(now)
	if isDue(s.sweepAt, now) {
		s.sweep()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.broken
}

// checkBy has the deadlines of all processes checked at the given time, or sooner.
func (s *Supervisor) checkBy(deadline time.Time) { s.checkAt = earliest(s.checkAt, deadline) }

// Wake makes Poll return.
func (s *Supervisor) Wake() {
	_, _ = unix.Write(s.wakeFD, binary.NativeEndian.AppendUint64(nil, 1))
}

func (s *Supervisor) clearWake() { _, _ = unix.Read(s.wakeFD, s.buffer[:8]) }

func (s *Supervisor) pollWakeOnly(timeout int) {
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.wakeFD), Events: unix.POLLIN}}, timeout)
	s.clearWake()
	s.reap()
}

func (s *Supervisor) pollAll(timeout int) {
	n, err := unix.EpollWait(s.epollFD, s.events, timeout)
	if err != nil && !errors.Is(err, unix.EINTR) {
		s.withMutex(func() { s.broken = os.NewSyscallError("epoll_wait", err) })
	}
	mayHaveExited := false
	for _, event := range s.events[:max(n, 0)] {
		fd := int(event.Fd)
		p := s.byFD[fd]
		switch {
		case fd == s.wakeFD:
			s.clearWake()
			if !s.hasPidfds {
				mayHaveExited = true
			}
		case p == nil:
			// An earlier event has closed it.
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
	if n > 0 {
		p.observer.Output(stream, s.buffer[:n])
		return true
	}
	if !errors.Is(err, unix.EAGAIN) {
		s.closeFDs(&p.pipes[stream])
	}
	return false
}

// drain reads what the pipes hold. It is bounded, by the most that one can hold, since a descendant may write on.
func (s *Supervisor) drain(p *Process) {
	const maxReads = 17
	for stream := range p.pipes {
		for range maxReads {
			if p.pipes[stream] < 0 || !s.readPipe(p, stream) {
				break
			}
		}
	}
}

// watch adds a descriptor to those that Poll waits for, unless it is -1.
func (s *Supervisor) watch(fd int, p *Process) error {
	if fd < 0 {
		return nil
	}
	s.byFD[fd] = p
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epollFD, unix.EPOLL_CTL_ADD, fd, &event))
}

// closeFDs closes those that are open, and sets them to -1.
func (s *Supervisor) closeFDs(fds ...*int) {
	for _, fd := range fds {
		if *fd < 0 {
			continue
		}
		if len(s.away) > 0 {
			// The child of such a launch may hold a copy, which would keep the descriptor in the set.
			_ = unix.EpollCtl(s.epollFD, unix.EPOLL_CTL_DEL, *fd, nil)
		}
		delete(s.byFD, *fd)
		_ = unix.Close(*fd)
		*fd = -1
	}
}

func (s *Supervisor) closeAll(p *Process) {
	s.closeFDs(&p.pidfd, &p.writeEnds[0], &p.writeEnds[1], &p.pipes[0], &p.pipes[1])
}
