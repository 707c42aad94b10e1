package server

import (
	"fmt"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
)

const (
	mostUnproven = 1024
	// ownFiles are kept for the workspace, batch commands and clients.
	ownFiles = 128
)

// A fileBudget shares out the files that this process may open, so that connections never keep it from its journal. Whoever
// is turned away tries again.
type fileBudget struct {
	limit int
	// transfers has a place for each connection that stages files.
	transfers chan struct{}

	// These belong to the server's mutex.
	channels   int
	turnedAway time.Time
}

func newFileBudget() fileBudget {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	files := int(min(limit.Cur, 1<<30))
	return fileBudget{limit: files, transfers: make(chan struct{}, files/32)}
}

func (f *fileBudget) unproven() int { return min(mostUnproven, f.limit/8) }

// admits reports whether there is room for connections that last. It counts nodes that are away, as they are always let back in.
func (f *fileBudget) admits(c *core.Core, connections int) bool {
	const forEachTransfer = 4
	room := f.limit - f.unproven() - forEachTransfer*cap(f.transfers) - min(ownFiles, f.limit/2)
	fits := c.LiveNodes()+2*f.channels+connections <= room
	if !fits {
		f.turnedAway = time.Now()
	}
	return fits
}

func (f *fileBudget) warnings() []string {
	if time.Since(f.turnedAway) > helloTimeout {
		return nil
	}
	return []string{fmt.Sprintf("nodes or Python interpreters are kept waiting, as the server may open only %s files: "+
		"start it where `ulimit -Hn` is higher", text.Number(f.limit))}
}
