package server

import (
	"fmt"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
)

const (
	maxUnproven      = 1024
	filesPerTransfer = 4
	filesPerChannel  = 2
	// ownFiles are kept for the workspace, batch commands and clients.
	ownFiles = 128
)

// A fileBudget shares out the files that this process may open, so that connections never keep it from its journal.
// Whoever is refused tries again.
type fileBudget struct {
	limit int
	// transfers has a slot for each connection that stages files.
	transfers chan struct{}

	// These belong to the server's mutex.
	channels    int
	lastRefusal time.Time
}

func newFileBudget() fileBudget {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	files := int(min(limit.Cur, 1<<30))
	return fileBudget{limit: files, transfers: make(chan struct{}, files/32)}
}

func (f *fileBudget) unprovenLimit() int { return min(maxUnproven, f.limit/8) }

// admits reports whether there is room for so many more lasting connections. It counts nodes that are away, as they
// are always let back in.
func (f *fileBudget) admits(c *core.Core, connections int) bool {
	reserved := f.unprovenLimit() + filesPerTransfer*cap(f.transfers) + min(ownFiles, f.limit/2)
	used := c.LiveNodes() + filesPerChannel*f.channels
	if reserved+used+connections > f.limit {
		f.lastRefusal = time.Now()
		return false
	}
	return true
}

func (f *fileBudget) warnings() []string {
	if time.Since(f.lastRefusal) > helloTimeout {
		return nil
	}
	return []string{fmt.Sprintf("nodes or Python interpreters are kept waiting, as the server may open only %s files: "+
		"start it where `ulimit -Hn` is higher", text.Number(f.limit))}
}
