package disk

import (
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"syscall"
)

// Umask returns this process's umask. It prefers /proc, since the system call can read the mask only by changing it for
// a moment, which would reach other threads' files.
func Umask() fs.FileMode {
	status, _ := os.ReadFile("/proc/self/status")
	if match := regexp.MustCompile(`\nUmask:\s*([0-7]+)`).FindSubmatch(status); match != nil {
		mask, _ := strconv.ParseUint(string(match[1]), 8, 32)
		return fs.FileMode(mask)
	}
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}
