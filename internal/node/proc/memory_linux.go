package proc

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// A memory limit is enforced by a cgroup where one can be made, and elsewhere by what the sweeps measure.

// giveCgroup has the process born in a cgroup of its own, if it can. Call spawned once the process has started.
func (s *Supervisor) giveCgroup(p *Process, attributes *syscall.SysProcAttr) (spawned func()) {
	parent := s.cgroupParent()
	if parent == nil {
		return func() {}
	}
	group, err := parent.New(p.serial, p.limitMiB)
	if err != nil {
		s.dropCgroup(nil, err)
		return func() {}
	}
	leave, err := group.Admit(attributes)
	if err != nil {
		s.dropCgroup(group, err)
		return func() {}
	}
	p.cgroup = group
	return func() {
		if err := leave(); err != nil {
			// Every later process would be born under this one's limit.
			s.broken = fmt.Errorf("cannot leave a task's cgroup: %w", err)
		}
	}
}

// cgroupParent returns nil if no cgroups can be made. It finds that out when it is first called.
func (s *Supervisor) cgroupParent() *cgroup.Parent {
	if !s.triedCgroups {
		s.triedCgroups = true
		ours := []int{os.Getpid(), os.Getppid()}
		for _, process := range readDescendants() {
			ours = append(ours, process.pid)
		}
		s.cgroups = cgroup.NewParent(ours)
	}
	return s.cgroups
}

// refusesCgroupFD knows the errors of kernels before 5.7, and of some container runtimes, which cannot start a process
// in a cgroup.
func refusesCgroupFD(err error) bool {
	return errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.E2BIG) || errors.Is(err, unix.EPERM)
}

// dropCgroup accepts a nil group. It warns only once, as the cause is mostly the same for all processes.
func (s *Supervisor) dropCgroup(group *cgroup.Group, cause error) {
	if group != nil {
		group.Remove()
	}
	if !s.warnedOfCgroups {
		s.warnedOfCgroups = true
		s.log.Warn("a task cannot have a cgroup, so its --mem is enforced by sampling", "error", cause)
	}
}

// exceedsMemoryLimit takes the tree and the sum of its resident memory, as a sweep has found them.
func (p *Process) exceedsMemoryLimit(tree []entry, residentKiB int64) bool {
	if p.limitMiB == 0 {
		return false
	}
	if p.cgroup != nil {
		// The kernel kills only the largest process, and leaves the rest of the tree.
		return p.cgroup.Exhausted()
	}
	limitKiB := p.limitMiB * 1024
	return residentKiB > limitKiB && unreclaimableKiB(tree) > limitKiB
}

// endForMemory is called again if what is left of the tree overruns too.
func (s *Supervisor) endForMemory(p *Process, tree []entry) {
	if !p.ending {
		s.end(p, ByMemoryLimit, p.memoryGrace)
		// The kill is all that the others are to notice.
		p.sentTerm = true
	}
	if p.memoryGrace == 0 || p.cgroup != nil {
		return
	}
	largest := entry{pid: p.pid, residentKiB: -1}
	for _, process := range tree {
		if process.pid != p.pid && process.residentKiB > largest.residentKiB {
			largest = process
		}
	}
	_ = unix.Kill(largest.pid, unix.SIGKILL)
}
