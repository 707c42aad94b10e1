package proc

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A starter does what syscall.ForkExec does, with less: no pipe for the outcome, no second wait and no garbage. And
// while its child waits for a file system, it holds up only its own thread. Its memory is on the heap, where addresses
// stay valid, and is reused from one start to the next.
type starter struct {
	*kernel
	clone     systemCall
	arguments cloneArguments
	// calls are what the child does, in order.
	calls []systemCall
	// text holds C strings, and pointers the lists of them.
	text     []byte
	pointers []uintptr
	// signalMask is the thread's own, while all signals are blocked.
	signalMask unix.Sigset_t
	// The child writes failure, which is a negative errno.
	failure int
}

var starters = sync.Pool{New: func() any { return &starter{} }}

// cloneArguments is the kernel's struct clone_args.
type cloneArguments struct{ flags, _, _, parentTID, exitSignal, _, _, _, _, _, cgroup uintptr }

// A systemCall is a number and its arguments.
type systemCall [5]uintptr

// The kernel writes the child's id to the parent's memory before the child runs.
const cloneFlags = unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PARENT_SETTID

// start takes only the attributes that launch.spawn sets, and needs a locked thread. pid, which must be on the heap, is
// the child's id for as long as there is one, and so already while start waits for it.
func (k *kernel) start(path string, words []string, launch *syscall.ProcAttr, pid *atomic.Int32) error {
	if k.needsForkExec {
		k.forking.Lock()
		defer k.forking.Unlock()
		child, err := syscall.ForkExec(path, words, launch)
		pid.Store(int32(child))
		return err
	}
	s := starters.Get().(*starter)
	defer starters.Put(s)
	s.kernel = k
	s.failure = 0
	if err := s.writeStrings([]string{path, launch.Dir}, words, launch.Env); err != nil {
		return err
	}
	child := s.withClone3(launch, len(words), pid)
	isRefused := child == -int(unix.ENOSYS) || child == -int(unix.EINVAL) || child == -int(unix.EPERM)
	if isRefused && !launch.Sys.UseCgroupFD {
		k.lacksClone3.Store(true)
		child = s.withClone(launch, len(words), pid)
	}
	if child < 0 {
		return syscall.Errno(-child)
	}
	if s.failure != 0 {
		pid.Store(0)
		_, _ = unix.Wait4(child, nil, 0, nil)
		return syscall.Errno(-s.failure)
	}
	// An emulator may not have written it.
	pid.Store(int32(child))
	return nil
}

// withClone3 and withClone return what vfork does.
func (s *starter) withClone3(launch *syscall.ProcAttr, wordCount int, pid *atomic.Int32) int {
	if s.lacksClone3.Load() {
		return -int(unix.ENOSYS)
	}
	s.arguments = cloneArguments{
		flags:      cloneFlags | unix.CLONE_CLEAR_SIGHAND,
		parentTID:  uintptr(unsafe.Pointer(pid)),
		exitSignal: uintptr(unix.SIGCHLD),
	}
	if launch.Sys.UseCgroupFD {
		s.arguments.flags |= unix.CLONE_INTO_CGROUP
		s.arguments.cgroup = uintptr(launch.Sys.CgroupFD)
	}
	s.clone = systemCall{unix.SYS_CLONE3, uintptr(unsafe.Pointer(&s.arguments)), unsafe.Sizeof(s.arguments)}
	s.calls = s.calls[:0]
	s.planCalls(launch, wordCount)
	return vfork(&s.clone, &s.calls[0], &s.failure)
}

// withClone keeps signals from the child until it has dropped this process's handlers, which would run on our memory.
func (s *starter) withClone(launch *syscall.ProcAttr, wordCount int, pid *atomic.Int32) int {
	s.clone = systemCall{unix.SYS_CLONE, cloneFlags | uintptr(unix.SIGCHLD), 0, uintptr(unsafe.Pointer(pid))}
	s.calls = s.calls[:0]
	noAction := uintptr(unsafe.Pointer(&s.noAction))
	for _, signal := range s.handled {
		s.calls = append(s.calls, systemCall{unix.SYS_RT_SIGACTION, signal, noAction, 0, signalSetBytes})
	}
	ownMask := uintptr(unsafe.Pointer(&s.signalMask))
	s.calls = append(s.calls, systemCall{unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, ownMask, 0, signalSetBytes})
	s.planCalls(launch, wordCount)

	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &s.signalMask)
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &s.signalMask, nil) }()
	return vfork(&s.clone, &s.calls[0], &s.failure)
}

// planCalls adds to s.calls. Those that may wait for a file system come last, when the child holds nothing of ours.
func (s *starter) planCalls(launch *syscall.ProcAttr, wordCount int) {
	// The pointers are: path, dir, 0, words..., 0, env..., 0.
	cPath := s.pointers[0]
	cDir := s.pointers[1]
	argv := uintptr(unsafe.Pointer(&s.pointers[3]))
	envp := uintptr(unsafe.Pointer(&s.pointers[4+wordCount]))

	s.calls = append(s.calls,
		systemCall{unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(launch.Sys.Pdeathsig)},
		systemCall{unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&s.fileLimit))},
	)
	for target, fd := range launch.Files {
		s.calls = append(s.calls, systemCall{unix.SYS_DUP3, fd, uintptr(target)})
	}
	if launch.Sys.Setsid {
		s.calls = append(s.calls, systemCall{unix.SYS_SETSID}, systemCall{unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 1})
	} else {
		s.calls = append(s.calls, systemCall{unix.SYS_SETPGID})
	}
	if s.hasCloseRange {
		s.calls = append(s.calls, systemCall{unix.SYS_CLOSE_RANGE, uintptr(len(launch.Files)), math.MaxUint32})
	}
	if launch.Dir != "" {
		s.calls = append(s.calls, systemCall{unix.SYS_CHDIR, cDir})
	}
	s.calls = append(s.calls, systemCall{unix.SYS_EXECVE, cPath, argv, envp})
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
