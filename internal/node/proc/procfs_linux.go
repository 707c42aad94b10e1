package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A processTable maps the id of each process to its children, at one moment.
type processTable map[int][]entry

// readProcessTable leaves out the children of launches, which are no tree's yet, and show this process's memory.
func readProcessTable() processTable {
	table := readAllProcesses()
	self := entry{pid: os.Getpid()}
	table[self.pid] = slices.DeleteFunc(table[self.pid], func(child entry) bool {
		// An orphan that a shell has forked is before its exec too, but has another name.
		return child.isBeforeExec && child.state != stateZombie && len(namesOf([]entry{self, child})) == 1
	})
	return table
}

func readAllProcesses() processTable {
	table := processTable{}
	dir, err := os.Open("/proc")
	if err != nil {
		return table
	}
	names, _ := dir.Readdirnames(-1)
	_ = dir.Close()
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if process, exists := readEntry(pid); exists {
			table[process.parent] = append(table[process.parent], process)
		}
	}
	return table
}

// trees returns the roots and all their descendants.
func (t processTable) trees(roots ...entry) []entry {
	found := slices.Clone(roots)
	// Ids that are reused while /proc is read could make a loop.
	seen := map[int]bool{}
	for i := 0; i < len(found); i++ {
		if pid := found[i].pid; !seen[pid] {
			seen[pid] = true
			found = append(found, t[pid]...)
		}
	}
	return found
}

// readDescendants lists all the processes below this one.
func readDescendants() []entry {
	table := readAllProcesses()
	return table.trees(table[os.Getpid()]...)
}

// numberField reads a line such as "VmHWM:  1024 kB". The line must not be the file's first.
func numberField(file []byte, name string) (number int64, found bool) {
	_, rest, found := bytes.Cut(file, []byte("\n"+name+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
	number, _ = strconv.ParseInt(string(digits), 10, 64)
	return number, found
}

// handles reports whether a process, given its status file, has a handler for a signal.
func handles(status []byte, signal unix.Signal) bool {
	_, rest, _ := bytes.Cut(status, []byte("\nSigCgt:"))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte("\n"))
	mask, _ := strconv.ParseUint(string(digits), 16, 64)
	return mask&(1<<(signal-1)) != 0
}

// namesOf lists the names of the programs in a tree, each once.
func namesOf(tree []entry) (names []string) {
	for _, process := range tree {
		var buffer [64]byte
		name := string(bytes.TrimSpace(readProc(process.pid, "comm", buffer[:])))
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
