package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/journal"
	"github.com/muster-hpc/muster/internal/output"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/text"
)

// Forget frees the disk only once its fact is durable. What a crash or a fault keeps it from freeing, the next one frees.
func (a api) Forget(ctx context.Context, request *pb.ForgetRequest) (*pb.ForgetResponse, error) {
	s := a.server
	var compaction *core.Compaction
	var gaps output.Gaps
	response, err := decide(ctx, s, func(c *core.Core) (*pb.ForgetResponse, error) {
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
		warn("a cluster's files stay", os.RemoveAll(s.Workspace.ClusterFiles(job)))
	}
	err = s.betweenCommits(ctx, func() {
		warn("some output keeps its room", output.Free(s.Workspace.Output(), gaps))
		err := s.journal.Rewrite(compaction)
		if warn("the journal keeps its size", err); errors.Is(err, journal.ErrRevoked) {
			s.end(err)
		}
	})
	debug.FreeOSMemory()
	return response, err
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
