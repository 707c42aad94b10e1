package main

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const syncDelay = 20 * time.Millisecond

// slowSync times spawn's job on a disk like a busy shared one.
func (b *bench) slowSync() error {
	tasks := b.scaled(spawnedTasks)
	title := fmt.Sprintf("%d runs of %s, with %s added to each sync", tasks, program, syncDelay)
	return b.compare(title, []string{rate},
		b.musterRun("slow syncs", tasks, timeWithSlowSyncs),
		b.musterRun("usual syncs", tasks, timeCommand))
}

// timeWithSlowSyncs starts the command from a thread whose seccomp filter hands each sync to this process first.
func timeWithSlowSyncs(command *exec.Cmd) (commandResult, error) {
	var result commandResult
	var delayed atomic.Int64
	var thread errgroup.Group
	thread.Go(func() error {
		runtime.LockOSThread() // The thread ends with the goroutine.
		listener, err := interceptSyncs()
		if err != nil {
			return err
		}
		go delaySyncs(listener, &delayed)
		result, err = timeCommand(command)
		return err
	})
	if err := thread.Wait(); err != nil {
		return result, err
	}
	if delayed.Load() == 0 {
		return result, errors.New("no sync was delayed")
	}
	return result, nil
}

// interceptSyncs makes each sync of this thread and its children wait for an answer through the listener.
// See seccomp_unotify(2).
func interceptSyncs() (listener uintptr, _ error) {
	const (
		loadCallNumber = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		jumpIfEqual    = unix.BPF_JMP | unix.BPF_JEQ
	)
	// Jt is how many instructions a match skips.
	filter := []unix.SockFilter{
		{Code: loadCallNumber},
		{Code: jumpIfEqual, K: unix.SYS_FSYNC, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return 0, fmt.Errorf("cannot intercept syncs: %w", errno)
	}
	return listener, nil
}

// A seccompRequest is the kernel's struct seccomp_notif, of which only the id is needed.
type seccompRequest struct {
	id uint64
	_  [9]uint64
}

// A seccompResponse is the kernel's struct seccomp_notif_resp.
type seccompResponse struct {
	id, value    uint64
	errno, flags uint32
}

// delaySyncs lets each sync go on after syncDelay, until the filter has no process left.
func delaySyncs(listener uintptr, delayed *atomic.Int64) {
	for {
		polled := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, _ = unix.Poll(polled, -1)
		if polled[0].Revents&unix.POLLHUP != 0 {
			return
		}
		if polled[0].Revents == 0 {
			continue
		}
		var request seccompRequest
		if errno := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&request)); errno != 0 {
			continue
		}
		delayed.Add(1)
		time.AfterFunc(syncDelay, func() {
			response := seccompResponse{id: request.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
		})
	}
}

func ioctl(fd, operation uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, operation, uintptr(argument))
	return errno
}
