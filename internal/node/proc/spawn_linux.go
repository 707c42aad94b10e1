package proc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// MarkVariable ties a descendant to its process after it has left the process group and lost its parent.
const MarkVariable = "MUSTER_MARK"

// Start starts a process in a group of its own, with /dev/null as its input. This is the hot path: it makes no
// file, goroutine or wrapper process. An error from the program's start is a syscall.Errno.
func (s *Supervisor) Start(spec *Spec, observer Observer) (*Process, error) {
	s.serial++
	p := &Process{
		observer: observer, serial: s.serial, limitMiB: spec.MemoryLimitMiB, grace: spec.Grace,
		pipes: [2]int{-1, -1}, writeEnds: [2]int{-1, -1}, pidfd: -1,
	}
	if spec.IdleTime > 0 {
		p.idleTime = max(spec.IdleTime, leastIdleTime)
	}
	if err := s.spawn(p, spec); err != nil {
		s.closeAll(p)
		if p.cgroup != nil {
			p.cgroup.Remove()
		}
		return nil, err
	}
	s.processes[p.serial], s.byPID[p.pid] = p, p
	for _, fd := range [...]int{p.pipes[0], p.pipes[1], p.pidfd} {
		if err := s.watch(fd, p); err != nil {
			p.exit.Err = fmt.Errorf("the node cannot watch one more process: %w", err)
			s.End(p, 0)
		}
	}
	p.lookAt = p.started.Add(FirstLook)
	if spec.TimeLimit > 0 {
		p.timeoutAt = p.started.Add(spec.TimeLimit)
	}
	s.wakeBy(p.lookAt)
	s.wakeBy(p.timeoutAt)
	s.sweepBy(s.sweptAt.Add(s.sweepPause(p.sweepInterval(p.started))))
	return p, nil
}

func (s *Supervisor) spawn(p *Process, spec *Spec) error {
	files := []uintptr{s.devNull.Fd(), 0, 0}
	for i, file := range spec.Files {
		if i == 1 && spec.MergeOutput {
			files[2] = files[1]
			continue
		}
		if file != nil {
			files[i+1] = file.Fd()
			continue
		}
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return fmt.Errorf("cannot make a pipe for its output: %s", err.Error())
		}
		p.pipes[i], p.writeEnds[i], files[i+1] = ends[0], ends[1], uintptr(ends[1])
		if _, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK); err != nil {
			return err
		}
	}
	if spec.Extra != nil {
		files = append(files, spec.Extra.Fd())
	}
	// The signal follows the spawning thread, which lives as long as the supervisor. It is only a last resort,
	// for when the guardian dies at the same moment.
	attributes := &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if s.hasPidfds {
		attributes.PidFD = &p.pidfd
	}
	if len(spec.CPUs) > 0 {
		unpin, err := pinThread(spec.CPUs)
		if err != nil {
			return err
		}
		defer unpin()
	}
	if p.limitMiB > 0 {
		defer s.confine(p, attributes)()
	}
	env := append(spec.Env, s.markPrefix+strconv.FormatUint(p.serial, 10)) //nolint:gocritic // Env has spare room for this.
	launch := &syscall.ProcAttr{Dir: spec.Dir, Env: env, Files: files, Sys: attributes}
	var err error
	p.started = time.Now()
	p.pid, err = s.starter.start(spec.Path, spec.Args, launch)
	// Kernels before 5.7, and some container runtimes, cannot start a process in a cgroup.
	if attributes.UseCgroupFD && (errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.E2BIG) || errors.Is(err, unix.EPERM)) {
		attributes.UseCgroupFD = false
		s.dropCgroup(p.cgroup, err)
		p.cgroup = nil
		p.pid, err = syscall.ForkExec(spec.Path, spec.Args, launch)
	}
	return err
}

// pinThread sets the affinity that the child will inherit, which saves starting taskset.
func pinThread(cpus []int) (undo func(), err error) {
	var before, pinned unix.CPUSet
	for _, cpu := range cpus {
		pinned.Set(cpu)
	}
	if err = unix.SchedGetaffinity(0, &before); err == nil {
		err = unix.SchedSetaffinity(0, &pinned)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot pin it to CPUs %v: %s", cpus, err.Error())
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, nil
}

// confine gives the process a cgroup if it can. Without one, sweeps enforce the limit.
func (s *Supervisor) confine(p *Process, attributes *syscall.SysProcAttr) (done func()) {
	if !s.triedCgroups {
		children := readFamily()
		ours := []int{os.Getpid(), os.Getppid()}
		for _, process := range children.trees(children[os.Getpid()]...) {
			ours = append(ours, process.pid)
		}
		s.cgroups, s.triedCgroups = cgroup.NewParent(ours), true
	}
	if s.cgroups == nil {
		return func() {}
	}
	group, err := s.cgroups.New(p.serial, p.limitMiB)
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

// dropCgroup accepts a nil group. It speaks only once, as the cause is mostly the same for all.
func (s *Supervisor) dropCgroup(group *cgroup.Group, cause error) {
	if group != nil {
		group.Remove()
	}
	if !s.warnedOfCgroups {
		s.warnedOfCgroups = true
		s.warn(fmt.Errorf("a task cannot have a cgroup, so its --mem is enforced by sampling: %w", cause))
	}
}
