package proc

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Warn sends a signal to the process's tree, and does not end it. SIGTERM goes to all of it. Another goes to the
// processes that handle it, if any do: it would kill the shell around them, and their helpers.
func (s *Supervisor) Warn(p *Process, signal unix.Signal) {
	p.warning, p.idleTime = signal, min(p.idleTime, leastIdleTime)
	s.sweepBy(time.Now())
}

func (p *Process) deliverWarning(tree []entry) {
	if p.warning == 0 {
		return
	}
	listeners := slices.DeleteFunc(slices.Clone(tree), func(process entry) bool {
		var buffer [4096]byte
		return !handles(readProc(process.pid, "status", buffer[:]), p.warning)
	})
	if len(listeners) == 0 || p.warning == unix.SIGTERM {
		listeners = tree
	}
	for _, process := range listeners {
		_ = unix.Kill(process.pid, p.warning)
	}
	p.warning = 0
}

func handles(status []byte, signal unix.Signal) bool {
	_, rest, _ := bytes.Cut(status, []byte("\nSigCgt:"))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte("\n"))
	mask, _ := strconv.ParseUint(string(digits), 16, 64)
	return mask&(1<<(signal-1)) != 0
}
