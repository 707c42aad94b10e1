//go:build linux && !amd64

package proc

import "golang.org/x/sys/unix"

// vfork has no assembly here, so the starter falls back to syscall.ForkExec.
func vfork(*cloneArguments, uintptr, *systemCall, *int) int { return -int(unix.ENOSYS) }
