package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// gatherTime is how long results wait to share a sync.
	gatherTime = 10 * time.Millisecond
	tickTime   = 250 * time.Millisecond
	// storePause lies between tries of a commit that fails.
	storePause = time.Second
	// mostUnstored is how much output may wait for the disk before agents are held back.
	mostUnstored = 16 << 20
	// They are also held back at so many results, which bounds how long a commit keeps the core. A report counts as some more.
	heaviestCommit, reportWeight = 20_000, 50
	mostTurns                    = 4
)

// A commit is one round of storing.
type commit struct {
	// settled is closed when the first try has ended, and err is how.
	settled chan struct{}
	err     error
	// taken is closed when it starts to be written.
	taken  chan struct{}
	weight int
}

func newCommit() *commit { return &commit{settled: make(chan struct{}), taken: make(chan struct{})} }

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// with lends out the core. A panic ends the server before anyone can take the facts of half a decision.
func (s *Server) with(use func(*core.Core)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer s.endOnPanic()
	s.core.SetTime(time.Now())
	use(s.core)
}

// tell gives the core an input that nobody waits for.
func (s *Server) tell(input func(*core.Core)) {
	s.with(input)
	signal(s.hurry)
}

// change gives the core a request, and returns once its consequences are durable.
func (s *Server) change(ctx context.Context, request func(*core.Core)) error {
	return s.request(ctx, request, false)
}

// changeOnHold is change for what leads out of a full disk.
func (s *Server) changeOnHold(ctx context.Context, request func(*core.Core)) error {
	return s.request(ctx, request, true)
}

func (s *Server) request(ctx context.Context, request func(*core.Core), evenOnHold bool) (err error) {
	var pending *commit
	s.with(func(c *core.Core) {
		switch {
		case s.problem != nil:
			err = s.problem
		case s.hold != nil && !evenOnHold:
			err = s.hold.reason
		default:
			request(c)
			pending = s.next
		}
	})
	// Unlike the errors that follow, this one says that the request has had no effect.
	if err != nil {
		return connect.NewError(connect.CodeFailedPrecondition, err)
	}
	signal(s.hurry)
	return s.waitFor(ctx, pending, nil)
}

// Read implements query.Source.
func (s *Server) Read(ctx context.Context, look func(*core.Core)) (err error) {
	var pending *commit
	s.with(func(c *core.Core) {
		look(c)
		err, pending = s.problem, s.writing
		if facts, _ := c.Unstored(); facts {
			pending = s.next
			signal(s.nudge)
		}
	})
	return s.waitFor(ctx, pending, err)
}

func (s *Server) waitFor(ctx context.Context, pending *commit, err error) error {
	if err == nil && pending == nil {
		err = context.Cause(s.ctx)
	} else if err == nil {
		select {
		case <-pending.settled:
			err = pending.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-s.ctx.Done():
			err = context.Cause(s.ctx)
		}
	}
	if err != nil {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	return nil
}

// Await implements query.Source.
func (s *Server) Await(ctx context.Context, ready func(*core.Core) bool) {
	for {
		var done bool
		var next *commit
		if s.with(func(c *core.Core) { done, next = ready(c), s.next }); done || s.ctx.Err() != nil {
			return
		}
		select {
		case <-next.settled:
			if next.err != nil {
				return
			}
		case <-ctx.Done():
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// commitLoop stores what was decided while the previous commit was under way, so a slow disk gives larger batches.
func (s *Server) commitLoop() error {
	ticker, gather := time.NewTicker(tickTime), time.NewTimer(0)
	defer ticker.Stop()
	lastTick, writeTime := time.Now(), time.Duration(0)
	var spare []byte
	var lastOutput time.Time
	for {
		began := time.Now()
		effects, current := s.take(spare, writeTime)
		if s.ctx.Err() != nil {
			return nil
		}
		switch err := s.store(effects, current); {
		case errors.Is(err, errRolledBack):
			continue
		case err != nil:
			return err
		}
		s.act(effects, current)
		s.storedEnd = effects.Output.End()
		if s.hold != nil && time.Since(s.hold.triedAt) > storePause {
			s.tryToGoOn()
		}
		if spare = effects.Output.Data; len(spare) > 0 {
			lastOutput = began
		}
		if len(effects.Facts) > 0 {
			writeTime += (time.Since(began) - writeTime) / 8
		}
		select {
		case <-s.hurry:
		case <-s.nudge:
			gather.Reset(gatherTime - time.Since(began))
			select {
			case <-gather.C:
			case <-s.hurry:
			}
		case chore := <-s.chores:
			chore()
		case <-ticker.C:
			// Time in which the server was stopped or stuck does not count against any node's lease.
			s.with(func(c *core.Core) { c.Tick(min(time.Since(lastTick), 2*tickTime)) })
			if lastTick = time.Now(); time.Since(lastOutput) > time.Second {
				spare = nil
			}
		case <-s.ctx.Done():
			return nil
		}
	}
}

func (s *Server) take(spare []byte, writeTime time.Duration) (effects core.Effects, current *commit) {
	s.with(func(c *core.Core) {
		// A result waits once at the agent and once here.
		c.SetRoundTrip(wire.ReportDelay + gatherTime + 2*writeTime)
		effects, current = c.Take(spare), s.next
		s.next, s.writing = newCommit(), current
	})
	if current != nil {
		close(current.taken)
	}
	return effects, current
}

var errRolledBack = errors.New("the commit has been undone")

// store puts work on hold if it fails. On hold it tries until it succeeds, as only the user can make room. A temporary server
// has no one to wait for.
func (s *Server) store(effects core.Effects, current *commit) error {
	for {
		err := s.write(effects)
		switch {
		case err == nil || errors.Is(err, journal.ErrRevoked):
			return err
		case s.Temporary:
			return errors.Join(fmt.Errorf("the workspace cannot be written: %w", err), s.dropUnstored(effects))
		case s.hold == nil && s.rollBack(effects, current, err):
			return errRolledBack
		}
		s.stall(current, holdReason(err))
		if !s.pause(storePause) {
			return err
		}
	}
}

func (s *Server) write(effects core.Effects) error {
	write := func() error {
		err := s.output.Store(effects.Output)
		if err == nil && len(effects.Facts) > 0 {
			err = s.journal.Append(effects.Facts)
		}
		return err
	}
	if s.hold == nil {
		return write()
	}
	return s.Workspace.WithReserve(write)
}

func (s *Server) stall(current *commit, problem error) {
	if current.err != nil {
		return
	}
	s.Log.Print(problem)
	s.with(func(*core.Core) {
		s.problem = problem
		for _, waiting := range []*commit{current, s.next} {
			if waiting.err == nil {
				waiting.err = problem
				close(waiting.settled)
			}
		}
	})
}

func (s *Server) act(effects core.Effects, current *commit) {
	s.with(func(*core.Core) {
		// The commit after a stalled one has failed its waiters too, so the problem lasts until that is stored.
		if s.writing = nil; s.next.err == nil {
			s.problem = nil
		} else {
			signal(s.hurry)
		}
		for id, orders := range effects.Orders {
			if session := s.sessions[id]; session != nil {
				session.send(orders)
			}
		}
		for _, id := range effects.Dropped {
			if session := s.sessions[id]; session != nil {
				session.send(nil)
			}
		}
	})
	if current.err == nil {
		close(current.settled)
	}
	for _, order := range effects.Batch {
		go s.carryOut(order)
	}
}
