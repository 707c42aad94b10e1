package proc

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// killTimeout bounds the wait for a process that SIGKILL does not end.
const killTimeout = 30 * time.Second

// AdoptOrphans makes this process the parent of every descendant whose own parent dies.
func AdoptOrphans() error {
	return os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// reapOne collects a child that has ended. pid is 0 if none has, and -1 if there are no children.
func reapOne(status *unix.WaitStatus, usage *unix.Rusage) (pid int) {
	for {
		pid, err := unix.Wait4(-1, status, unix.WNOHANG, usage)
		if !errors.Is(err, unix.EINTR) {
			return pid
		}
	}
}

// reap collects all children that have ended. The CPU time of an adopted one goes to the tree that it was in.
func (s *Supervisor) reap() {
	var status unix.WaitStatus
	var usage unix.Rusage
	for {
		pid := reapOne(&status, &usage)
		if pid <= 0 {
			return
		}
		if p := s.byPID[pid]; p != nil {
			delete(s.byPID, pid)
			s.exited(p, status, &usage)
		} else if p := s.startingWith(pid); p != nil {
			p.reapedEarly = &reaped{pid, status, usage}
		} else if owner := s.processes[s.descendants[pid].owner]; owner != nil {
			owner.addCPUTime(&usage)
		}
	}
}

// KillDescendants kills and reaps all that is left below a process that has called AdoptOrphans. It gives up on
// processes that cannot be killed.
func KillDescendants() {
	deadline := time.Now().Add(killTimeout)
	for time.Now().Before(deadline) {
		pid := reapOne(nil, nil)
		if pid < 0 {
			return
		}
		if pid > 0 {
			continue
		}
		for _, process := range readDescendants() {
			_ = unix.Kill(process.pid, unix.SIGKILL)
		}
		time.Sleep(time.Millisecond)
	}
}
