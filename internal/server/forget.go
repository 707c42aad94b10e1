package server

import (
	"cmp"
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

// endingTimeout is how long a forget waits for a cancelled job's tasks to exit.
const endingTimeout = 45 * time.Second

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
		compaction, gaps = c.Compaction(), c.Freed()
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
		s.targets.forget(job)
		warn("a cluster's files stay", os.RemoveAll(s.Workspace.ClusterFiles(job)))
	}
	err = s.betweenCommits(ctx, func() {
		warn("some output keeps its room", output.Free(s.Workspace.Output(), gaps, s.storedEnd))
		err := s.journal.Rewrite(compaction)
		if warn("the journal keeps its size", err); errors.Is(err, journal.ErrRevoked) {
			s.end(err)
		}
		s.tryToGoOn()
	})
	debug.FreeOSMemory()
	return response, err
}

// awaitEnds goes on through a failed commit, as the tasks' last output may be what fills the disk.
func (s *Server) awaitEnds(ctx context.Context, jobs []uint32) {
	ctx, cancel := context.WithTimeout(ctx, endingTimeout)
	defer cancel()
	for ended := false; ctx.Err() == nil; {
		s.Await(ctx, func(c *core.Core) bool {
			ended = !c.Ending(jobs)
			return ended
		})
		if ended || !s.pause(gatherTime) {
			return
		}
	}
}

// freeWhileStalled gives up output before that can be recorded, since recording needs the room.
func (s *Server) freeWhileStalled(ctx context.Context, jobs []uint32) (err error) {
	var stalled bool
	var gaps output.Gaps
	s.with(func(c *core.Core) {
		if stalled = s.problem != nil; stalled {
			err, gaps = c.Forget(jobs), c.Freed()
		}
	})
	if !stalled || err != nil {
		return query.Refusal(err)
	}
	// A fault shows when this is repeated after the commit.
	_ = output.Free(s.Workspace.Output(), gaps, math.MaxInt64)
	for began := time.Now(); time.Since(began) < 5*storePause && ctx.Err() == nil && s.pause(gatherTime); {
		if s.with(func(*core.Core) { err = s.problem }); err == nil {
			return nil
		}
	}
	return connect.NewError(connect.CodeResourceExhausted,
		fmt.Errorf("that has not freed enough; the jobs are forgotten, and that is recorded once there is room: %w", cmp.Or(err, errStopped)))
}

// betweenCommits lends out the workspace's files. No lease runs meanwhile.
func (s *Server) betweenCommits(ctx context.Context, chore func()) error {
	done := make(chan struct{})
	select {
	case s.chores <- func() { chore(); close(done) }:
		<-done
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}
