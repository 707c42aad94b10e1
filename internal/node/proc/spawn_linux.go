package proc

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// MarkVariable ties a descendant to its process after it has left the process group and lost its parent.
const MarkVariable = "MUSTER_MARK"

// Start starts a process in a group of its own. This is the hot path: it makes no file,
// goroutine or wrapper process. An error from the program's start is a syscall.Errno.
func (s *Supervisor) Start(spec *Spec, observer Observer) (*Process, error) {
	s.serial++
	p := &Process{
		observer:  observer,
		serial:    s.serial,
		limitMiB:  spec.MemoryLimitMiB,
		grace:     spec.Grace,
		pipes:     [2]int{-1, -1},
		writeEnds: [2]int{-1, -1},
		pidfd:     -1,
	}
	p.reservedMiB = max(spec.ReservedMiB, spec.MemoryLimitMiB)
	if spec.IdleTime > 0 {
		p.idleTime = max(spec.IdleTime, minIdleTime)
	}
	if err := s.spawn(p, spec); err != nil {
		s.closeAll(p)
		if p.cgroup != nil {
			p.cgroup.Remove()
		}
		return nil, err
	}
	s.processes[p.serial] = p
	s.byPID[p.pid] = p
	for _, fd := range [...]int{p.pipes[0], p.pipes[1], p.pidfd} {
		if err := s.watch(fd, p); err != nil {
			p.exit.Err = fmt.Errorf("the node cannot watch one more process: %w", err)
			s.End(p, 0)
		}
	}
	p.firstSampleAt = p.started.Add(FirstSample)
	if spec.TimeLimit > 0 {
		p.timeoutAt = p.started.Add(spec.TimeLimit)
	}
	s.checkBy(p.firstSampleAt)
	s.checkBy(p.timeoutAt)
	s.sweepAfter(s.sweptAt, p.sweepInterval(p.started))
	return p, nil
}

func (s *Supervisor) spawn(p *Process, spec *Spec) error {
	stdout, stderr, err := p.openOutputs(spec)
	if err != nil {
		return err
	}
	files := []uintptr{s.devNull.Fd(), stdout, stderr}
	if spec.Stdin != nil {
		files[0] = spec.Stdin.Fd()
	}
	if spec.Extra != nil {
		files = append(files, spec.Extra.Fd())
	}
	// The signal follows the spawning thread, which lives as long as the supervisor. It is only a last resort,
	// for when the guardian dies at the same moment.
	attributes := &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if spec.Terminal {
		attributes.Setpgid, attributes.Setsid, attributes.Setctty = false, true, true
	}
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
		spawned := s.giveCgroup(p, attributes)
		defer spawned()
	}
	mark := s.markPrefix + strconv.FormatUint(p.serial, 10)
	env := append(spec.Env, mark) //nolint:gocritic // Env has spare room for this.
	launch := &syscall.ProcAttr{Dir: spec.Dir, Env: env, Files: files, Sys: attributes}
	p.started = time.Now()
	p.pid, err = s.starter.start(spec.Path, spec.Args, launch)
	if attributes.UseCgroupFD && refusesCgroupFD(err) {
		attributes.UseCgroupFD = false
		s.dropCgroup(p.cgroup, err)
		p.cgroup = nil
		p.pid, err = syscall.ForkExec(spec.Path, spec.Args, launch)
	}
	return err
}

// openOutputs returns the descriptors that the child is to write to.
func (p *Process) openOutputs(spec *Spec) (stdout, stderr uintptr, err error) {
	stdout, err = p.openOutput(0, spec.Files[0])
	if err != nil || spec.MergeOutput {
		return stdout, stdout, err
	}
	stderr, err = p.openOutput(1, spec.Files[1])
	return stdout, stderr, err
}

// openOutput makes a pipe for a stream that has no file.
func (p *Process) openOutput(stream int, file *os.File) (uintptr, error) {
	if file != nil {
		return file.Fd(), nil
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		// The errno is not wrapped, or it would pass for the program's.
		return 0, fmt.Errorf("cannot make a pipe for its output: %s", err.Error())
	}
	p.pipes[stream] = ends[0]
	p.writeEnds[stream] = ends[1]
	_, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK)
	return uintptr(ends[1]), err
}

// pinThread sets the affinity that the child will inherit, which saves starting taskset.
func pinThread(cpus []int) (undo func(), err error) {
	fail := func(err error) error { return fmt.Errorf("cannot pin it to CPUs %v: %s", cpus, err.Error()) }
	var before, pinned unix.CPUSet
	for _, cpu := range cpus {
		pinned.Set(cpu)
	}
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return nil, fail(err)
	}
	if err := unix.SchedSetaffinity(0, &pinned); err != nil {
		return nil, fail(err)
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, nil
}
