package proc

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Warn sends a signal to the process's tree, and does not end it. SIGTERM goes to all of it. Another goes to the
// processes that handle it, if any do: it would kill the shell around them, and their helpers.
func (s *Supervisor) Warn(p *Process, signal unix.Signal) {
	if p.IsStarting() {
		// It has no work to save.
		s.End(p, 0)
		return
	}
	p.warning = signal
	p.idleTime = min(p.idleTime, minIdleTime)
	s.sweepBy(time.Now())
}

func (p *Process) deliverWarning(tree []entry) {
	if p.warning == 0 {
		return
	}
	receivers := slices.DeleteFunc(slices.Clone(tree), func(process entry) bool {
		var buffer [4096]byte
		return !handles(readProc(process.pid, "status", buffer[:]), p.warning)
	})
	if len(receivers) == 0 || p.warning == unix.SIGTERM {
		receivers = tree
	}
	for _, process := range receivers {
		_ = unix.Kill(process.pid, p.warning)
	}
	p.warning = 0
}
