package proc

import (
	"os"
	"strings"
)

// Identity names a process in a way that outlives its id.
type Identity struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Table names the process table: one boot of one kernel, and one namespace.
	Table string `json:"table"`
	// Birth is when it started, in clock ticks since the boot.
	Birth uint64 `json:"birth"`
}

// Self returns this process's identity.
func Self() Identity {
	self, _ := Find(os.Getpid())
	return self
}

// Find returns the identity of a process on this host, and whether it can be seen.
func Find(pid int) (Identity, bool) {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	table := strings.TrimSpace(string(boot)) + namespace
	found, exists := readEntry(pid)
	return Identity{Host: host, PID: pid, Table: table, Birth: found.birth}, exists
}

// Liveness is what can be seen of a process from here.
type Liveness int

// A process on another host is OutOfSight.
const (
	OutOfSight Liveness = iota
	Running
	Suspended
	Ended
)

// Liveness looks the process up.
func (id Identity) Liveness() Liveness {
	if id.Table == "" || id.Table != Self().Table {
		return OutOfSight
	}
	found, exists := readEntry(id.PID)
	isSame := exists && found.birth == id.Birth
	switch {
	case !isSame || found.state == stateZombie:
		return Ended
	case found.state == stateStopped:
		return Suspended
	}
	return Running
}
