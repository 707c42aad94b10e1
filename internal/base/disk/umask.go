package disk

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Umask returns this process's umask. It prefers /proc, since the system call can read the mask only by changing it for
// a moment, which would reach other threads' files.
func Umask() fs.FileMode {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:")
	digits, _, _ := strings.Cut(rest, "\n")
	if mask, err := strconv.ParseUint(strings.TrimSpace(digits), 8, 32); err == nil {
		return fs.FileMode(mask)
	}
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}
