package bridge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	releaseTimeout = time.Minute
	// concurrentCancels share a sync.
	concurrentCancels = 64
)

// heldJobs are those that have no use without the script: its interpreters, its clusters, and what it has attached.
type heldJobs struct {
	mutex sync.Mutex
	// session is a copy of the bridge's, so that release need not wait for one that is being opened.
	session *session.Session
	jobs    map[uint32]bool
}

// add reports whether the job is new. It is not if its submission has been repeated.
func (h *heldJobs) add(s *session.Session, job uint32) (isNew bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.jobs[job] {
		return false
	}
	if h.jobs == nil {
		h.jobs = map[uint32]bool{}
	}
	h.session = s
	h.jobs[job] = true
	return true
}

func (h *heldJobs) remove(job uint32) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.jobs, job)
}

// release cancels all of them, and waits until their tasks have ended.
func (h *heldJobs) release(ctx context.Context) {
	h.mutex.Lock()
	s := h.session
	jobs := h.jobs
	h.jobs = nil
	h.mutex.Unlock()
	if len(jobs) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	unfinished, err := s.JobsWhere(ctx, conn.Unfinished(&pb.JobFilter{Ids: slices.Collect(maps.Keys(jobs))}), 0)
	if err != nil {
		return
	}
	// Those that run go last, or the others would start in their room.
	for _, state := range []view.State{view.Waiting, view.Running} {
		var cancels errgroup.Group
		cancels.SetLimit(concurrentCancels)
		for _, job := range unfinished {
			if job.State == state {
				cancels.Go(func() error {
					_, err := s.Cancel(ctx, fmt.Sprint(job.ID))
					return err
				})
			}
		}
		if cancels.Wait() != nil && ctx.Err() != nil {
			return
		}
	}
	for _, job := range unfinished {
		_, _ = s.Wait(ctx, fmt.Sprint(job.ID))
	}
}
