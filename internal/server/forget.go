package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/output"
)

const (
	// endingTimeout is how long a forget waits for a cancelled job's tasks to exit.
	endingTimeout = 45 * time.Second
	// stallTimeout is how long it waits for a stalled commit to be stored in the room that it has freed.
	stallTimeout = 5 * retryInterval
)

// Forget frees the disk once its fact is durable. What a crash or a fault keeps it from freeing, the next one frees.
func (a api) Forget(ctx context.Context, request *pb.ForgetRequest) (*pb.ForgetResponse, error) {
	s := a.server
	if err := s.freeWhileStalled(ctx, request.Jobs); err != nil {
		return nil, err
	}
	s.awaitEnds(ctx, request.Jobs)
	var compaction *core.Compaction
	var gaps output.Gaps
	response, err := decideBy(ctx, s.changeOnHold, func(c *core.Core) (*pb.ForgetResponse, error) {
		err := c.Forget(request.Jobs)
		compaction = c.Compaction()
		gaps = c.Freed()
		return &pb.ForgetResponse{}, err
	})
	if err != nil {
		return nil, err
	}
	warn := func(what string, err error) {
		if err != nil {
			response.Warnings = append(response.Warnings, text.Valid(fmt.Sprintf("%s: %v", what, err)))
		}
	}
	for _, job := range request.Jobs {
		s.published.forget(job)
		warn("a cluster's files stay", os.RemoveAll(s.Workspace.ClusterFiles(job)))
	}
	err = s.betweenCommits(ctx, func() {
		warn("some output keeps its room", output.Free(s.Workspace.Output(), gaps, s.storedEnd))
		err := s.journal.Rewrite(compaction)
		warn("the journal keeps its size", err)
		if errors.Is(err, journal.ErrRevoked) {
			s.end(err)
		}
		s.tryToEndHold()
	})
	debug.FreeOSMemory()
	return response, err
}

// awaitEnds waits until the ends are stored. It goes on through a failed commit, as the tasks' last output may be what
// fills the disk.
func (s *Server) awaitEnds(ctx context.Context, jobs []uint32) {
	ctx, cancel := context.WithTimeout(ctx, endingTimeout)
	defer cancel()
	for ctx.Err() == nil {
		s.Await(ctx, func(c *core.Core) bool { return !c.Ending(jobs) })
		var ended bool
		err := s.Read(ctx, func(c *core.Core) { ended = !c.Ending(jobs) })
		if ended && err == nil || !s.sleep(gatherTime) {
			return
		}
	}
}

// freeWhileStalled gives up output before that can be recorded, since recording needs the room.
func (s *Server) freeWhileStalled(ctx context.Context, jobs []uint32) error {
	var isStalled bool
	var refusal error
	var gaps output.Gaps
	s.withSettledCore(func(c *core.Core) {
		isStalled = s.problem != nil
		if isStalled {
			refusal = c.Forget(jobs)
			gaps = c.Freed()
		}
	})
	if !isStalled || refusal != nil {
		return query.Refusal(refusal)
	}
	// A fault shows when this is repeated after the commit.
	_ = output.Free(s.Workspace.Output(), gaps, math.MaxInt64)
	if err := s.awaitEndOfStall(ctx); err != nil {
		return connect.NewError(connect.CodeResourceExhausted, fmt.Errorf(
			"that has not freed enough; the jobs are forgotten, and that is recorded once there is room: %w", err))
	}
	return nil
}

// awaitEndOfStall returns the problem if that lasts.
func (s *Server) awaitEndOfStall(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	problem := errStopped
	for ctx.Err() == nil && s.sleep(gatherTime) {
		s.withCore(func(*core.Core) { problem = s.problem })
		if problem == nil {
			return nil
		}
	}
	return problem
}
