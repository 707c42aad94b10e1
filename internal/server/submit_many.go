package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// SubmitMany stores its jobs in one commit. It stops at the first that is refused, since a later one may come after
// that one by name, and would find an older job in its place.
func (a api) SubmitMany(ctx context.Context, request *pb.SubmitManyRequest) (*pb.SubmitManyResponse, error) {
	prepared, refusal := prepareSubmissions(request.Jobs)
	return decide(ctx, a.server, func(c *core.Core) (*pb.SubmitManyResponse, error) {
		response := &pb.SubmitManyResponse{}
		for _, job := range prepared {
			submitted, err := c.Submit(job)
			if err != nil {
				refusal = err
				break
			}
			response.Jobs = append(response.Jobs, submitted)
		}
		if refusal != nil {
			response.Refusal = text.Valid(refusal.Error())
		}
		return response, nil
	})
}

// prepareSubmissions returns those before the first fault.
func prepareSubmissions(jobs []*pb.SubmitRequest) (_ []*pb.SubmitRequest, err error) {
	var environments spec.Environments
	for i, job := range jobs {
		if job.Spec, _, err = environments.Hold(job.Spec); err != nil {
			return jobs[:i], err
		}
		if err := prepareSubmission(job); err != nil {
			return jobs[:i], err
		}
	}
	return jobs, nil
}
