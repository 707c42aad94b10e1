package server

import (
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// Outcome waits for the server to end. It returns the jobs as they were left, and how much output this server stored.
func (s *Server) Outcome() (jobs []*pb.Job, stored output.Volume, _ error) {
	if err := s.Wait(); err != nil {
		return nil, stored, err
	}
	s.withCore(func(c *core.Core) { jobs = c.Jobs() })
	return jobs, s.output.Stored(), nil
}
