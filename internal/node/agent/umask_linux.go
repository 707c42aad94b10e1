package agent

import (
	"sync"

	"golang.org/x/sys/unix"
)

// Launches may run side by side, each under its job's umask. A thread can have a umask of its own, except in containers
// that forbid unshare. There a launch that changes the umask runs alone.
var (
	threadsHaveOwnUmask = sync.OnceValue(func() bool { return unix.Unshare(0) == nil })
	sharedUmask         sync.RWMutex
)

// useUmask needs a locked thread.
func (a *agent) useUmask(mask int) (restore func()) {
	switch {
	case mask == a.umask && threadsHaveOwnUmask():
		return func() {}
	case mask == a.umask:
		sharedUmask.RLock()
		return sharedUmask.RUnlock
	case unix.Unshare(unix.CLONE_FS) == nil:
		unix.Umask(mask)
		return func() { unix.Umask(a.umask) }
	}
	sharedUmask.Lock()
	unix.Umask(mask)
	return func() {
		unix.Umask(a.umask)
		sharedUmask.Unlock()
	}
}
