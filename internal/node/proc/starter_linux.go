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
	// files is the limit that this process was started with, before Go raised it.
	files     unix.Rlimit
	arguments cloneArguments
	calls     []systemCall
	text      []byte
	pointers  []uintptr
	pidfd     int32
	failure   int
}

type cloneArguments struct{ flags, pidfd, _, _, exitSignal, _, _, _ uintptr }

// A systemCall is a number and its arguments.
type systemCall [5]uintptr

func newStarter() *starter {
	s := &starter{}
	// Go tells nobody the first limit, but gives it to its children.
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", ":"}, nil)
	if err == nil {
		err = unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &s.files)
		_, _ = unix.Wait4(pid, nil, 0, nil)
	}
	s.unsupported = err != nil
	return s
}

// start takes only the attributes that spawn sets.
func (s *starter) start(path string, words []string, launch *syscall.ProcAttr) (pid int, _ error) {
	if s.unsupported || len(launch.Files) != 3 || launch.Sys.UseCgroupFD || launch.Sys.PidFD == nil {
		return syscall.ForkExec(path, words, launch)
	}
	if !s.lay([]string{path, launch.Dir}, words, launch.Env) {
		return 0, unix.EINVAL
	}
	s.calls = append(s.calls[:0],
		systemCall{unix.SYS_SETPGID}, systemCall{unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(launch.Sys.Pdeathsig)},
		systemCall{unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&s.files))})
	if launch.Dir != "" {
		s.calls = append(s.calls, systemCall{unix.SYS_CHDIR, s.pointers[1]})
	}
	for target, fd := range launch.Files {
		s.calls = append(s.calls, systemCall{unix.SYS_DUP3, fd, uintptr(target)})
	}
	argv, envp := &s.pointers[3], &s.pointers[4+len(words)]
	s.calls = append(s.calls, systemCall{unix.SYS_EXECVE, s.pointers[0], uintptr(unsafe.Pointer(argv)), uintptr(unsafe.Pointer(envp))})
	s.failure, s.arguments = 0, cloneArguments{
		flags: unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PIDFD | unix.CLONE_CLEAR_SIGHAND,
		pidfd: uintptr(unsafe.Pointer(&s.pidfd)), exitSignal: uintptr(unix.SIGCHLD),
	}
	switch pid = vfork(&s.arguments, unsafe.Sizeof(s.arguments), &s.calls[0], &s.failure); {
	case pid < 0:
		errno := syscall.Errno(-pid)
		s.unsupported = errno == unix.ENOSYS || errno == unix.EINVAL || errno == unix.EPERM
		return syscall.ForkExec(path, words, launch)
	case s.failure != 0:
		_, _ = unix.Wait4(pid, nil, 0, nil)
		_ = unix.Close(int(s.pidfd))
		return 0, syscall.Errno(-s.failure)
	}
	*launch.Sys.PidFD = int(s.pidfd)
	return pid, nil
}

// lay writes lists of strings as C has them, each list ended by a zero pointer. It refuses a string with a zero byte.
func (s *starter) lay(lists ...[]string) bool {
	s.text, s.pointers = s.text[:0], s.pointers[:0]
	for _, list := range lists {
		for _, item := range list {
			if strings.IndexByte(item, 0) >= 0 {
				return false
			}
			s.text = append(append(s.text, item...), 0)
		}
	}
	address := uintptr(unsafe.Pointer(&s.text[0]))
	for _, list := range lists {
		for _, item := range list {
			s.pointers, address = append(s.pointers, address), address+uintptr(len(item)+1)
		}
		s.pointers = append(s.pointers, 0)
	}
	return true
}
