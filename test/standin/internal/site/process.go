// Package site holds what the stand-ins share: finding a job's processes, and keeping state without a daemon.
package site

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Signal signals, once each, the processes in the given sessions or with the variable mark (NAME=value) in their environment,
// and all their descendants. That stands in for the cgroup that a real system puts a job in. It reports whether there were any.
func Signal(mark string, signal syscall.Signal, sessions ...int) bool {
	entries, _ := os.ReadDir("/proc")
	var found []int
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) < 4 || fields[0] == "Z" {
			continue
		}
		parent, _ := strconv.Atoi(fields[1])
		session, _ := strconv.Atoi(fields[3])
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if session > 0 && slices.Contains(sessions, session) || mark != "" && slices.Contains(strings.Split(string(environ), "\x00"), mark) {
			found = append(found, pid)
		} else {
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		_ = syscall.Kill(found[i], signal)
	}
	return found != nil
}

// Destroy kills what Signal finds, until nothing is left.
func Destroy(mark string, sessions ...int) {
	for tries := 0; tries < 500 && Signal(mark, syscall.SIGKILL, sessions...); tries++ {
		time.Sleep(10 * time.Millisecond)
	}
}
