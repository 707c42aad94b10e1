package disk

import (
	"os"
	"strconv"
	"syscall"
)

// HideInherited keeps from this process's children the files that its parent left open, but for the standard three.
func HideInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
