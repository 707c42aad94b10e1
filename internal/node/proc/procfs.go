package proc

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// An entry is one process, as /proc shows it.
type entry struct {
	pid, parent, group int
	state              byte
	// birth tells a process from an earlier one with the same id.
	birth       uint64
	residentKiB int64
	// ticks is the CPU time of the process and of the children that it has reaped.
	ticks       int64
	handlesTerm bool
	// isBeforeExec is set while it still runs the program that it was forked from.
	isBeforeExec bool
}

// isRunnable reports whether the process runs, or waits for a CPU or a disk.
func (e entry) isRunnable() bool { return e.state == stateRunning || e.state == stateDiskWait }

// These are states of a process.
const (
	stateRunning  = 'R'
	stateDiskWait = 'D'
	stateStopped  = 'T'
	stateZombie   = 'Z'
)

// These are the places of fields in /proc/PID/stat, counted from the one after the name.
const (
	statState            = 0
	statParent           = 1
	statGroup            = 2
	statFlags            = 6
	statUserTicks        = 11
	statSystemTicks      = 12
	statChildUserTicks   = 13
	statChildSystemTicks = 14
	statStartTime        = 19
	statResidentPages    = 21
	statBlockedSignals   = 29
	statCaughtSignals    = 31
)

// forkedWithNoExec is the kernel's PF_FORKNOEXEC.
const forkedWithNoExec = 0x40

var pageKiB = int64(os.Getpagesize() / 1024)

// readProc avoids os.ReadFile, which costs several more system calls for each of thousands of processes.
func readProc(pid int, name string, buffer []byte) []byte {
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	n, _ := syscall.Read(fd, buffer)
	_ = syscall.Close(fd)
	return buffer[:max(n, 0)]
}

func readEntry(pid int) (entry, bool) {
	var buffer [1024]byte
	stat := readProc(pid, "stat", buffer[:])
	// The name, in parentheses, may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statCaughtSignals {
		return entry{}, false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(string(fields[i]), 10, 64)
		return n
	}
	ownTicks := number(statUserTicks) + number(statSystemTicks)
	childTicks := number(statChildUserTicks) + number(statChildSystemTicks)
	// A process that blocks a signal may be waiting for it.
	handled := number(statBlockedSignals) | number(statCaughtSignals)
	return entry{
		pid:          pid,
		parent:       int(number(statParent)),
		group:        int(number(statGroup)),
		state:        fields[statState][0],
		birth:        uint64(number(statStartTime)),
		residentKiB:  number(statResidentPages) * pageKiB,
		ticks:        ownTicks + childTicks,
		handlesTerm:  handled&(1<<(syscall.SIGTERM-1)) != 0,
		isBeforeExec: number(statFlags)&forkedWithNoExec != 0,
	}, true
}
