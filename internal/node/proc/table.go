// Package proc starts, measures and ends process trees.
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
}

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
	if len(fields) < 32 {
		return entry{}, false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(string(fields[i]), 10, 64)
		return n
	}
	return entry{
		pid: pid, state: fields[0][0], parent: int(number(1)), group: int(number(2)),
		birth: uint64(number(19)), residentKiB: number(21) * pageKiB, ticks: number(11) + number(12) + number(13) + number(14),
		// One that blocks the signal may be waiting for it.
		handlesTerm: (number(29)|number(31))&(1<<(syscall.SIGTERM-1)) != 0,
	}, true
}
