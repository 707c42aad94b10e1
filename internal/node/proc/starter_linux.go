package proc

import (
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A starter does what syscall.ForkExec does for a usual task, with less: no pipe for the outcome, no second wait, no
// call for each signal and no garbage. It needs Linux 5.5. Its memory is on the heap, where addresses stay valid.
type starter struct {
	unsupported bool
	// fileLimit is the limit on open files that this process was started with, before Go raised it.
	fileLimit unix.Rlimit

	// The rest is reused from one start to the next.
	arguments cloneArguments
	// calls are what the child does, in order.
	calls []systemCall
	// text holds C strings, and pointers the lists of them.
	text     []byte
	pointers []uintptr
	// The kernel writes pidfd. The child writes failure, which is a negative errno.
	pidfd   int32
	failure int
}

// cloneArguments is the kernel's struct clone_args.
type cloneArguments struct{ flags, pidfd, _, _, exitSignal, _, _, _ uintptr }

// A systemCall is a number and its arguments.
type systemCall [5]uintptr

func newStarter() *starter {
	// Go tells nobody the first limit, but gives it to its children.
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", ":"}, nil)
	if err != nil {
		return &starter{unsupported: true}
	}
	s := &starter{}
	if err := unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &s.fileLimit); err != nil {
		s.unsupported = true
	}
	_, _ = unix.Wait4(pid, nil, 0, nil)
	return s
}

// start takes only the attributes that Supervisor.spawn sets. It leaves all but the usual case to syscall.ForkExec.
func (s *starter) start(path string, words []string, launch *syscall.ProcAttr) (pid int, _ error) {
	isUsual := len(launch.Files) == 3 && !launch.Sys.UseCgroupFD && !launch.Sys.Setsid && launch.Sys.PidFD != nil
	if s.unsupported || !isUsual {
		return syscall.ForkExec(path, words, launch)
	}
	if err := s.planCalls(path, words, launch); err != nil {
		return 0, err
	}
	s.failure = 0
	s.arguments = cloneArguments{
		flags:      unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PIDFD | unix.CLONE_CLEAR_SIGHAND,
		pidfd:      uintptr(unsafe.Pointer(&s.pidfd)),
		exitSignal: uintptr(unix.SIGCHLD),
	}
	pid = vfork(&s.arguments, unsafe.Sizeof(s.arguments), &s.calls[0], &s.failure)
	if pid < 0 {
		errno := syscall.Errno(-pid)
		s.unsupported = errno == unix.ENOSYS || errno == unix.EINVAL || errno == unix.EPERM
		return syscall.ForkExec(path, words, launch)
	}
	if s.failure != 0 {
		_, _ = unix.Wait4(pid, nil, 0, nil)
		_ = unix.Close(int(s.pidfd))
		return 0, syscall.Errno(-s.failure)
	}
	*launch.Sys.PidFD = int(s.pidfd)
	return pid, nil
}

// planCalls fills s.calls.
func (s *starter) planCalls(path string, words []string, launch *syscall.ProcAttr) error {
	if err := s.writeStrings([]string{path, launch.Dir}, words, launch.Env); err != nil {
		return err
	}
	// The pointers are: path, dir, 0, words..., 0, env..., 0.
	cPath := s.pointers[0]
	cDir := s.pointers[1]
	argv := uintptr(unsafe.Pointer(&s.pointers[3]))
	envp := uintptr(unsafe.Pointer(&s.pointers[4+len(words)]))

	s.calls = append(s.calls[:0],
		systemCall{unix.SYS_SETPGID},
		systemCall{unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(launch.Sys.Pdeathsig)},
		systemCall{unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&s.fileLimit))},
	)
	if launch.Dir != "" {
		s.calls = append(s.calls, systemCall{unix.SYS_CHDIR, cDir})
	}
	for target, fd := range launch.Files {
		s.calls = append(s.calls, systemCall{unix.SYS_DUP3, fd, uintptr(target)})
	}
	s.calls = append(s.calls, systemCall{unix.SYS_EXECVE, cPath, argv, envp})
	return nil
}

// writeStrings fills s.text and s.pointers, and ends each list with a zero pointer as C does. It refuses a string that
// has a zero byte.
func (s *starter) writeStrings(lists ...[]string) error {
	s.text = s.text[:0]
	for _, list := range lists {
		for _, item := range list {
			if strings.IndexByte(item, 0) >= 0 {
				return unix.EINVAL
			}
			s.text = append(s.text, item...)
			s.text = append(s.text, 0)
		}
	}
	// The addresses are taken only once the text has stopped growing.
	address := uintptr(unsafe.Pointer(&s.text[0]))
	s.pointers = s.pointers[:0]
	for _, list := range lists {
		for _, item := range list {
			s.pointers = append(s.pointers, address)
			address += uintptr(len(item) + 1)
		}
		s.pointers = append(s.pointers, 0)
	}
	return nil
}
