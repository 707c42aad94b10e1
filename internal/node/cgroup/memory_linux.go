package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// agentGroup is the leaf that the agent's own processes are moved to under version 2.
const agentGroup = "muster-agent"

// Parent is a group under which tasks' groups can be made.
type Parent struct{ place }

// NewParent returns nil if this process may not make groups with memory limits. Version 2 allows them only under a
// group with no processes, so ours are moved to a leaf, provided that the group holds no others.
func NewParent(ours []int) *Parent {
	own, found := locate("/", "memory")
	if !found || unix.Access(own.dir, unix.W_OK) != nil {
		return nil
	}
	if own.unified && !delegate(own.dir, ours) {
		return nil
	}
	return &Parent{own}
}

// delegate lets the groups under dir limit memory, and reports whether it could.
func delegate(dir string, ours []int) bool {
	members := strings.Fields(read(dir, "cgroup.procs"))
	foreign := func(pid string) bool { return !slices.Contains(ours, int(number(pid))) }
	hasMemory := slices.Contains(strings.Fields(read(dir, "cgroup.controllers")), "memory")
	if !hasMemory || slices.ContainsFunc(members, foreign) {
		return false
	}
	leaf := filepath.Join(dir, agentGroup)
	if err := os.Mkdir(leaf, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return false
	}
	for _, pid := range members {
		_ = write(leaf, "cgroup.procs", pid) // It may have ended; if it stays, the next write fails.
	}
	return write(dir, "cgroup.subtree_control", "+memory") == nil
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err := file.WriteString(value); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

func groupPrefix(agentPID int) string { return fmt.Sprintf("muster-%d-", agentPID) }

// RemoveLeftovers removes the empty groups of an agent that has died.
func RemoveLeftovers(agentPID int) {
	own, found := locate("/", "memory")
	if !found {
		return
	}
	dir := strings.TrimSuffix(own.dir, "/"+agentGroup)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), groupPrefix(agentPID)) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// Group limits the memory of one process tree.
type Group struct {
	parent *Parent
	dir    string
}

// New makes a group that may use so much memory, and no swap.
func (p *Parent) New(serial uint64, limitMiB int64) (*Group, error) {
	g := &Group{p, filepath.Join(p.dir, groupPrefix(os.Getpid())+strconv.FormatUint(serial, 10))}
	if err := os.Mkdir(g.dir, 0o700); err != nil {
		return nil, err
	}
	limit := strconv.FormatInt(limitMiB<<20, 10)
	limitFile := "memory.limit_in_bytes"
	if p.unified {
		limitFile = "memory.max"
	}
	if err := write(g.dir, limitFile, limit); err != nil {
		g.Remove()
		return nil, err
	}
	// Kernels that do not account swap lack these files. That of version 1 bounds memory and swap together.
	if p.unified {
		_ = write(g.dir, "memory.swap.max", "0")
	} else {
		_ = write(g.dir, "memory.memsw.limit_in_bytes", limit)
	}
	return g, nil
}

// Admit arranges that the next process that this thread starts is born in the group; call done afterwards. The
// thread must be locked, and must not be the main one, whose group the whole process is charged to.
func (g *Group) Admit(attributes *syscall.SysProcAttr) (done func() error, err error) {
	if !g.parent.unified {
		// Under version 1 the thread itself moves in, and then out again.
		const thisThread = "0"
		if err := write(g.dir, "tasks", thisThread); err != nil {
			return nil, err
		}
		return func() error { return write(g.parent.dir, "tasks", thisThread) }, nil
	}
	fd, err := unix.Open(g.dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	attributes.UseCgroupFD = true
	attributes.CgroupFD = fd
	return func() error { return unix.Close(fd) }, nil
}

// Exhausted reports whether the kernel has killed one of the group's processes for want of memory.
func (g *Group) Exhausted() bool {
	file := "memory.oom_control"
	if g.parent.unified {
		file = "memory.events"
	}
	for line := range strings.Lines(read(g.dir, file)) {
		if kills, found := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); found {
			return number(kills) > 0
		}
	}
	return false
}

// Remove removes the group if it is empty, and reports whether it is gone.
func (g *Group) Remove() bool {
	err := os.Remove(g.dir)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}
