package proc

import (
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A kernel is what all starters know of how processes can be started here.
type kernel struct {
	// needsForkExec is set where only Go's own way works. A child that blocks then stops this whole process.
	needsForkExec bool
	// forking is locked during a ForkExec, whose child's id is known only afterwards.
	forking sync.Mutex
	// lacksClone3 is set once that has been refused, as it is before Linux 5.5.
	lacksClone3   atomic.Bool
	hasCloseRange bool
	// fileLimit is the limit on open files that this process was started with, before Go raised it.
	fileLimit unix.Rlimit
	// handled lists the signals that this process has a handler for.
	handled []uintptr
	// noAction is a struct sigaction that asks for the default.
	noAction signalAction
}

// A signalAction is the kernel's struct sigaction.
type signalAction struct{ handler, _, _, _ uintptr }

const (
	lastSignal     = 64
	signalSetBytes = lastSignal / 8
)

func examineKernel() *kernel {
	k := &kernel{
		hasCloseRange: unix.CloseRange(math.MaxUint32, math.MaxUint32, 0) == nil,
		handled:       handledSignals(),
	}
	k.needsForkExec = !hasVfork || readFirstFileLimit(&k.fileLimit) != nil
	return k
}

func readFirstFileLimit(limit *unix.Rlimit) error {
	// Go tells nobody the first limit, but gives it to its children.
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", ":"}, nil)
	if err != nil {
		return err
	}
	err = unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, limit)
	_, _ = unix.Wait4(pid, nil, 0, nil)
	return err
}

func handledSignals() (handled []uintptr) {
	const ignore = 1
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		var action signalAction
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&action)), signalSetBytes, 0, 0)
		if action.handler > ignore {
			handled = append(handled, signal)
		}
	}
	return handled
}
