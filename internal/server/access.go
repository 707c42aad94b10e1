package server

import (
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/core"
)

// withCore calls use under the server's mutex. A panic ends the server before anyone can take the facts of half a
// decision.
func (s *Server) withCore(use func(*core.Core)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer s.endOnPanic()
	s.core.SetTime(time.Now())
	use(s.core)
}

// notify gives the core an input that nobody waits for.
func (s *Server) notify(input func(*core.Core)) {
	s.withCore(input)
	signal(s.commitNow)
}

// change gives the core a request, and returns once its consequences are durable.
func (s *Server) change(ctx context.Context, request func(*core.Core)) error {
	return s.request(ctx, request, false)
}

// changeOnHold is change for the requests that lead out of a full disk, which are taken on hold too.
func (s *Server) changeOnHold(ctx context.Context, request func(*core.Core)) error {
	return s.request(ctx, request, true)
}

func (s *Server) request(ctx context.Context, request func(*core.Core), evenOnHold bool) error {
	var pending *commit
	var refusal error
	s.withSettledCore(func(c *core.Core) {
		switch {
		case s.problem != nil:
			refusal = s.problem
		case s.hold != nil && !evenOnHold:
			refusal = s.hold.reason
		default:
			request(c)
			pending = s.next
		}
	})
	if refusal != nil {
		// Unlike the errors of awaitCommit, this code says that the request has had no effect.
		return connect.NewError(connect.CodeFailedPrecondition, refusal)
	}
	signal(s.commitNow)
	return unavailable(s.awaitCommit(ctx, pending))
}

// Read implements query.Source. It returns once all that look has seen is durable.
func (s *Server) Read(ctx context.Context, look func(*core.Core)) error {
	var pending *commit
	var problem error
	s.withCore(func(c *core.Core) {
		look(c)
		problem = s.problem
		pending = s.writing
		if hasFacts, _ := c.Unstored(); hasFacts {
			pending = s.next
			signal(s.commitSoon)
		}
	})
	if problem != nil {
		return unavailable(problem)
	}
	return unavailable(s.awaitCommit(ctx, pending))
}

// awaitCommit returns how the first try of a commit has ended. With no commit, it fails only if the server has ended.
func (s *Server) awaitCommit(ctx context.Context, pending *commit) error {
	if pending == nil {
		return context.Cause(s.ctx)
	}
	select {
	case <-pending.done:
		return pending.err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeUnavailable, err)
}

// Await implements query.Source. It asks ready after each commit, and gives up if one fails.
func (s *Server) Await(ctx context.Context, ready func(*core.Core) bool) {
	for {
		var isReady bool
		var next *commit
		s.withCore(func(c *core.Core) {
			isReady = ready(c)
			next = s.next
		})
		if isReady || s.ctx.Err() != nil {
			return
		}
		if err := s.awaitCommit(ctx, next); err != nil {
			return
		}
	}
}

// signal wakes whoever waits on a channel with room for one. It never blocks.
func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
