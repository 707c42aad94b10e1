package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A job with so many groups and rows keeps the core for long enough to notice.
const largeJob = 5000

// GetStatus does not wait for a commit, so that it answers when the disk does not.
func (a api) GetStatus(context.Context, *pb.Empty) (status *pb.Status, _ error) {
	s := a.server
	if frozen := s.frozenStatus.Load(); frozen != nil {
		return frozen, nil
	}
	s.withCore(func(c *core.Core) { status = s.status(c) })
	if status == nil {
		return nil, context.Cause(s.ctx)
	}
	return status, nil
}

func (s *Server) status(c *core.Core) *pb.Status {
	status := c.Status()
	status.MilliCpusUsed = c.MilliCPUsInUse(status.MilliCpusUsed)
	if s.problem != nil {
		status.Problem = text.Valid(s.problem.Error())
	}
	status.Warnings = append(status.Warnings, s.files.warnings()...)
	status.Running = true
	status.Pid = int32(s.self.PID)
	status.Host = text.Valid(s.self.Host)
	status.Temporary = s.Temporary
	return status
}

// freezeStatus lets GetStatus answer while a large job is taken in. Nothing else can change the core meanwhile, so the
// answer is true until thaw, which must come before the mutex is unlocked.
func (s *Server) freezeStatus(c *core.Core, job *pb.JobSpec) (thaw func()) {
	size := len(job.Groups)
	for _, group := range job.Groups {
		size += len(group.Items.GetRows())
	}
	if size >= largeJob {
		s.frozenStatus.Store(s.status(c))
	}
	return func() { s.frozenStatus.Store(nil) }
}
