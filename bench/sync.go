package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const syncDelay = 20 * time.Millisecond

// slowSync times spawn's job on a disk like a busy shared one.
func (b *bench) slowSync() error {
	tasks := b.sized(spawnedTasks)
	return b.compare(fmt.Sprintf("%d runs of %s, with %s added to each sync", tasks, program, syncDelay), []string{rate},
		contender{"slow syncs", func() (figures, error) { return b.runArray(tasks, withSlowSyncs) }},
		contender{"usual syncs", func() (figures, error) { return b.runArray(tasks, timed) }})
}

// withSlowSyncs starts the command from a thread whose seccomp filter hands each sync to this process first.
func withSlowSyncs(command *exec.Cmd) (f finish, err error) {
	var delayed atomic.Int64
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // The thread ends with the goroutine.
		var listener uintptr
		if listener, err = interceptSyncs(); err == nil {
			go delaySyncs(listener, &delayed)
			f, err = timed(command)
		}
	}()
	if <-done; delayed.Load() == 0 {
		err = cmp.Or(err, errors.New("no sync was delayed"))
	}
	return f, err
}

func interceptSyncs() (listener uintptr, _ error) {
	const load, jumpIf = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ
	filter := []unix.SockFilter{
		{Code: load}, {Code: jumpIf, K: unix.SYS_FSYNC, Jt: 2}, {Code: jumpIf, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, {Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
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

func delaySyncs(listener uintptr, delayed *atomic.Int64) {
	type response struct {
		id, value    uint64
		errno, flags uint32
	}
	for {
		var notice [10]uint64 // A struct seccomp_notif, which starts with its id.
		waiting := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, _ = unix.Poll(waiting, -1); waiting[0].Revents&unix.POLLHUP != 0 {
			return
		} else if waiting[0].Revents == 0 {
			continue
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&notice))); errno != 0 {
			continue
		}
		delayed.Add(1)
		time.AfterFunc(syncDelay, func() {
			answer := response{id: notice[0], flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
		})
	}
}
