package agent

import (
	"io/fs"
	"time"

	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// maxLocationWait is how long pinned tasks wait to learn where the GPUs are. A later answer serves later tasks.
const maxLocationWait = 10 * time.Second

// topology finds out how the node is laid out. It does nothing before the first pinned task.
type topology struct {
	root    fs.FS
	maxWait time.Duration

	known *runqueue.Topology
	query gpuQuery
	// waiting is set while pinned tasks wait for the query.
	waiting bool
}

// pinningTopology returns nil while pinned tasks are to wait.
func (a *agent) pinningTopology() *runqueue.Topology {
	t := &a.topology
	if t.known == nil {
		t.known = host.ReadTopology(t.root, a.share.CPUs)
		if len(t.known.Domains) > 1 && a.share.HasNvidiaGPUs() {
			a.locateGPUs()
		}
	}
	if t.waiting {
		return nil
	}
	return t.known
}

func (a *agent) locateGPUs() {
	t := &a.topology
	t.query.start(a.supervisor, host.LocationQuery)
	if !t.query.running {
		return
	}
	t.waiting = true
	// The query's own time limit would not do: a process that is stuck in the driver cannot be killed.
	timeout := time.AfterFunc(t.maxWait, func() {
		a.inbox.post(func() { t.waiting = false })
	})
	t.query.ended = func(exit proc.Exit) {
		timeout.Stop()
		t.waiting = false
		if exit.Code != 0 {
			a.log.Warn("nvidia-smi has failed, so pinned tasks may be far from their GPUs")
			return
		}
		host.LocateGPUs(t.root, t.known, t.query.lastOutput, a.share.GPUs)
	}
}
