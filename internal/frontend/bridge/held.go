package bridge

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/frontend/session"
)

const releaseTimeout = time.Minute

// heldJobs are those that have no use without the script: its interpreters and its clusters.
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

	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	var all sync.WaitGroup
	for job := range jobs {
		all.Go(func() {
			if _, err := s.Cancel(ctx, fmt.Sprint(job)); err == nil {
				_, _ = s.Wait(ctx, fmt.Sprint(job))
			}
		})
	}
	all.Wait()
}
