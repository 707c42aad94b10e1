package proc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A family maps each process to its children, at one moment.
type family map[int][]entry

func readFamily() family {
	children := family{}
	dir, err := os.Open("/proc")
	if err != nil {
		return children
	}
	names, _ := dir.Readdirnames(-1)
	_ = dir.Close()
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if process, exists := readEntry(pid); exists {
				children[process.parent] = append(children[process.parent], process)
			}
		}
	}
	return children
}

// trees returns the roots and all their descendants.
func (f family) trees(roots ...entry) []entry {
	found := append([]entry(nil), roots...)
	// Ids that are reused while /proc is read could make a loop.
	seen := map[int]bool{}
	for i := 0; i < len(found); i++ {
		if pid := found[i].pid; !seen[pid] {
			seen[pid], found = true, append(found, f[pid]...)
		}
	}
	return found
}

// numberField reads a line such as "VmHWM:  1024 kB".
func numberField(file []byte, name string) (int64, bool) {
	_, rest, found := bytes.Cut(file, []byte("\n"+name+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
	number, _ := strconv.ParseInt(string(digits), 10, 64)
	return number, found
}

// unreclaimableKiB counts shared pages once, and leaves out mapped files, which the kernel can drop at any time.
func unreclaimableKiB(tree []entry) int64 {
	var buffer [4096]byte
	total := int64(0)
	for _, process := range tree {
		file, prefix := []byte(nil), "Pss_"
		if len(tree) > 1 {
			file = readProc(process.pid, "smaps_rollup", buffer[:])
		}
		if _, found := numberField(file, "Pss_Anon"); !found {
			file, prefix = readProc(process.pid, "status", buffer[:]), "Rss"
		}
		anonymous, _ := numberField(file, prefix+"Anon")
		shared, _ := numberField(file, prefix+"Shmem")
		total += anonymous + shared
	}
	return total
}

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

// KillDescendants kills and reaps all that is left below a process that has called AdoptOrphans. It gives up on
// processes that cannot be killed.
func KillDescendants() {
	for deadline := time.Now().Add(lastWait); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		pid := reapOne(nil, nil)
		for pid > 0 {
			pid = reapOne(nil, nil)
		}
		if pid < 0 {
			return
		}
		children := readFamily()
		for _, process := range children.trees(children[os.Getpid()]...) {
			_ = unix.Kill(process.pid, unix.SIGKILL)
		}
	}
}
