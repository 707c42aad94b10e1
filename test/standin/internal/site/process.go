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

type process struct {
	pid, parent, session int
	environment          []string
}

// liveProcesses leaves out zombies and the caller.
func liveProcesses() []process {
	var processes []process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		// After the name in parentheses come the state, the parent, the group and the session.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) < 4 || fields[0] == "Z" {
			continue
		}
		parent, _ := strconv.Atoi(fields[1])
		session, _ := strconv.Atoi(fields[3])
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		processes = append(processes, process{pid, parent, session, strings.Split(string(environment), "\x00")})
	}
	return processes
}

// Signal signals, once each, the processes in the given sessions or with the variable mark (NAME=value) in their
// environment, and all their descendants. That stands in for the cgroup that a real system puts a job in. It reports
// whether there were any.
func Signal(mark string, signal syscall.Signal, sessions ...int) bool {
	var found []int
	children := map[int][]int{}
	for _, p := range liveProcesses() {
		inSession := p.session > 0 && slices.Contains(sessions, p.session)
		marked := mark != "" && slices.Contains(p.environment, mark)
		if inSession || marked {
			found = append(found, p.pid)
		} else {
			children[p.parent] = append(children[p.parent], p.pid)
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
	for range 500 {
		if !Signal(mark, syscall.SIGKILL, sessions...) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
