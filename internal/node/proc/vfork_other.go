//go:build linux && !amd64

package proc

import "golang.org/x/sys/unix"

func vfork(*cloneArguments, uintptr, *systemCall, *int) int { return -int(unix.ENOSYS) }
