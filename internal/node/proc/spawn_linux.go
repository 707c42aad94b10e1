package proc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// MarkVariable ties a descendant to its process after it has left the process group and lost its parent.
const MarkVariable = "MUSTER_MARK"

// A launch is the start of one process, which may block. It shares nothing with the loop but what is atomic, and what
// the loop takes over once it has returned.
type launch struct {
	supervisor *Supervisor
	spec       *Spec
	copies     []*os.File
	// draft gathers the pipes, the cgroup and the time of the start.
	draft Process
	err   error

	pid       atomic.Int32
	calledOff atomic.Bool
}

var errCalledOff = errors.New("its start was called off")

// run needs a locked thread that is not the main one.
func (l *launch) run() {
	switch {
	case l.calledOff.Load():
		l.err = errCalledOff
	case l.spec.Launch != nil:
		l.err = l.spec.Launch(l.spawn)
	default:
		l.err = l.spawn()
	}
	closeCopies(l.copies)
}

// spawn is the hot path: it makes no file, goroutine or wrapper process. After an error it may be called again.
func (l *launch) spawn() error {
	if l.calledOff.Load() {
		return errCalledOff
	}
	p := &l.draft
	err := l.spawnWithPipes()
	if err == nil {
		return nil
	}
	for _, fd := range [...]*int{&p.pipes[0], &p.pipes[1], &p.writeEnds[0], &p.writeEnds[1]} {
		if *fd >= 0 {
			_ = unix.Close(*fd)
			*fd = -1
		}
	}
	if p.cgroup != nil {
		p.cgroup.Remove()
		p.cgroup = nil
	}
	return err
}

func (l *launch) spawnWithPipes() error {
	s, p, spec := l.supervisor, &l.draft, l.spec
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
	// The signal follows the spawning thread, which Go keeps for as long as the process lives. It is only a last resort,
	// for when the guardian dies at the same moment.
	attributes := &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if spec.Terminal {
		attributes.Setpgid, attributes.Setsid, attributes.Setctty = false, true, true
	}
	if len(spec.CPUs) > 0 {
		unpin, err := pinThread(spec.CPUs)
		if err != nil {
			return err
		}
		defer unpin()
	}
	p.limitMiB = spec.MemoryLimitMiB
	if p.limitMiB > 0 {
		var spawned func()
		s.withMutex(func() { spawned = s.giveCgroup(p, attributes) })
		defer s.withMutex(spawned)
	}
	mark := s.markPrefix + strconv.FormatUint(p.serial, 10)
	env := append(spec.Env, mark) //nolint:gocritic // Env has spare room for this.
	details := &syscall.ProcAttr{Dir: spec.Dir, Env: env, Files: files, Sys: attributes}
	p.started = time.Now()
	err = s.kernel.start(spec.Path, spec.Args, details, &l.pid)
	if attributes.UseCgroupFD && refusesCgroupFD(err) {
		attributes.UseCgroupFD = false
		s.withMutex(func() { s.dropCgroup(p.cgroup, err) })
		p.cgroup = nil
		err = s.kernel.start(spec.Path, spec.Args, details, &l.pid)
	}
	return err
}

// copyInherited lets the caller close the spec's files before the process has started. It returns the copies.
func (spec *Spec) copyInherited() (copies []*os.File, _ error) {
	// No copy may lie where the child puts another.
	const lowest = 4
	for _, place := range [...]**os.File{&spec.Stdin, &spec.Files[0], &spec.Files[1], &spec.Extra} {
		original := *place
		if original == nil {
			continue
		}
		fd, err := unix.FcntlInt(original.Fd(), unix.F_DUPFD_CLOEXEC, lowest)
		if err != nil {
			closeCopies(copies)
			return nil, fmt.Errorf("cannot hand it a file: %w", err)
		}
		*place = os.NewFile(uintptr(fd), original.Name())
		copies = append(copies, *place)
	}
	return copies, nil
}

func closeCopies(copies []*os.File) {
	for _, file := range copies {
		_ = file.Close()
	}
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
