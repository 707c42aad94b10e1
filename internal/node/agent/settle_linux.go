package agent

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A FUSE file system such as GlusterFS lets a host go on reading the old content of a file that another has rewritten.
// So the result of a task that works on one is held back, until whatever comes after it is sure to see its files.

// settleTime is the second of the kernel's cache, and that of the client's own.
const settleTime = 2 * time.Second

// settleTimes remembers the last folder, since asking a file system about itself may go over the network.
type settleTimes struct{ last atomic.Pointer[settledFolder] }

type settledFolder struct {
	path string
	time time.Duration
}

// of may block, and is safe for concurrent use.
func (s *settleTimes) of(folder string) time.Duration {
	if last := s.last.Load(); last != nil && last.path == folder {
		return last.time
	}
	found := &settledFolder{path: folder}
	var system unix.Statfs_t
	if unix.Statfs(folder, &system) == nil && system.Type == unix.FUSE_SUPER_MAGIC {
		found.time = settleTime
	}
	s.last.Store(found)
	return found.time
}
