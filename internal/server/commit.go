package server

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// gatherTime is how long results wait to share a sync.
	gatherTime   = 10 * time.Millisecond
	tickInterval = 250 * time.Millisecond
	// retryInterval lies between the tries of a commit that fails.
	retryInterval = time.Second
	// quietOutage is how long requests just wait for a file system that fails.
	quietOutage = 5 * time.Second
	// spareTimeout is how long the buffer for output is kept after its last use.
	spareTimeout = time.Second
)

var errRolledBack = errors.New("the commit has been undone")

// A commit is one round of storing.
type commit struct {
	// started is closed when the commit starts to be written.
	started chan struct{}
	// done is closed when the first try has ended, and err is how.
	done chan struct{}
	err  error
	// weight measures the reports in the commit, for maxCommitWeight.
	weight int
}

func newCommit() *commit {
	return &commit{started: make(chan struct{}), done: make(chan struct{})}
}

// commitLoop stores what was decided while the previous commit was under way, so a slow disk gives larger batches.
func (s *Server) commitLoop() error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	gather := time.NewTimer(0)
	lastTick := time.Now()
	// writeTime is a moving average of how long a commit takes.
	var writeTime time.Duration
	// spare is the last commit's buffer for output, which the core fills again.
	var spare []byte
	var lastOutput time.Time
	for {
		began := time.Now()
		effects, current := s.beginCommit(spare, writeTime)
		if s.ctx.Err() != nil {
			return nil
		}
		err := s.store(effects, current)
		if errors.Is(err, errRolledBack) {
			continue
		}
		if err != nil {
			return err
		}
		s.finishCommit(effects, current)
		s.storedEnd = effects.Output.End()
		if s.hold != nil && time.Since(s.hold.triedAt) > retryInterval {
			s.tryToEndHold()
		}
		spare = effects.Output.Data
		if len(spare) > 0 {
			lastOutput = began
		}
		if len(effects.Facts) > 0 {
			writeTime += (time.Since(began) - writeTime) / 8
		}

		select {
		case <-s.commitNow:
		case <-s.commitSoon:
			gather.Reset(gatherTime - time.Since(began))
			select {
			case <-gather.C:
			case <-s.commitNow:
			}
		case work := <-s.maintenance:
			work()
		case <-ticker.C:
			// Time in which the server was stopped or stuck does not count against any node's lease.
			s.withCore(func(c *core.Core) { c.Tick(min(time.Since(lastTick), 2*tickInterval)) })
			lastTick = time.Now()
			if time.Since(lastOutput) > spareTimeout {
				spare = nil
			}
		case <-s.ctx.Done():
			return nil
		}
	}
}

// beginCommit takes the core's effects. What is decided from here on goes into the next commit.
func (s *Server) beginCommit(spare []byte, writeTime time.Duration) (effects core.Effects, current *commit) {
	s.withCore(func(c *core.Core) {
		// A result waits once at the agent and once here.
		c.SetRoundTrip(wire.ReportDelay + gatherTime + 2*writeTime)
		effects = c.Take(spare)
		current = s.next
		s.writing = current
		s.next = newCommit()
	})
	// It is nil if the core has panicked.
	if current != nil {
		close(current.started)
	}
	return effects, current
}

// store puts work on hold if it fails. On hold it tries until it succeeds, as only the user can make room. A temporary
// server has no one to wait for.
func (s *Server) store(effects core.Effects, current *commit) error {
	for {
		err := s.writeThroughOutage(effects, current)
		if err == nil || errors.Is(err, journal.ErrRevoked) {
			return err
		}
		if s.ctx.Err() != nil {
			return err
		}
		if s.Temporary {
			return errors.Join(fmt.Errorf("the workspace cannot be written: %w", err), s.dropUnstored(effects))
		}
		if s.putOnHold(effects, current, holdReason(err)) {
			return errRolledBack
		}
		if !s.sleep(retryInterval) {
			return err
		}
	}
}

// writeThroughOutage waits for a file system that has lost its server, as if it hung. If that lasts, the server is
// stalled, so that users hear of it. Nothing is rolled back: another server may be reading what has been written.
func (s *Server) writeThroughOutage(effects core.Effects, current *commit) error {
	began := time.Now()
	err := s.write(effects)
	for pause := gatherTime; isOutage(err) && s.sleep(pause); pause = min(2*pause, retryInterval) {
		if time.Since(began) > quietOutage {
			s.stall(current, fmt.Errorf("the workspace's file system fails, and work is on hold until it is back: %w", err))
		}
		err = s.reopen()
		if err == nil {
			err = s.write(effects)
		}
	}
	return err
}

// isOutage also takes EIO for one, which is what Lustre and a soft NFS mount give.
func isOutage(err error) bool { return disk.IsPassing(err) || errors.Is(err, syscall.EIO) }

func (s *Server) reopen() error {
	if err := s.journal.Reopen(); err != nil {
		return err
	}
	return s.output.Reopen()
}

// write syncs the output before the journal, which points into it.
func (s *Server) write(effects core.Effects) error {
	write := func() error {
		if err := s.output.Store(effects.Output); err != nil {
			return err
		}
		if len(effects.Facts) == 0 {
			return nil
		}
		return s.journal.Append(effects.Facts)
	}
	if s.hold != nil {
		return s.Workspace.WithReserve(write)
	}
	return write()
}

// finishCommit sends the orders and answers of a commit that has been stored.
func (s *Server) finishCommit(effects core.Effects, current *commit) {
	s.withCore(func(*core.Core) {
		s.writing = nil
		if s.next.err == nil {
			s.problem = nil
		} else {
			// The commit after a stalled one has failed its waiters too, so the problem lasts until that is stored.
			signal(s.commitNow)
		}
		for id, orders := range effects.Orders {
			if session := s.sessions[id]; session != nil {
				session.send(orders)
			}
		}
		for _, id := range effects.Dropped {
			if session := s.sessions[id]; session != nil {
				session.closeAfterSending()
			}
		}
	})
	if current.err == nil {
		close(current.done)
	}
	for _, order := range effects.Batch {
		if order.Submit {
			go s.submitPilot(order)
		} else {
			go s.clearPilot(order)
		}
	}
}

// betweenCommits has the commit loop do some work, which may thus use the workspace's files. No lease runs meanwhile.
func (s *Server) betweenCommits(ctx context.Context, work func()) error {
	done := make(chan struct{})
	workAndTell := func() {
		work()
		close(done)
	}
	select {
	case s.maintenance <- workAndTell:
		<-done
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}
