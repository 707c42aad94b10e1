package query

import (
	"context"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// PlanResume says what a submission with --resume would run.
func (s *Service) PlanResume(ctx context.Context, request *pb.SubmitRequest) (plan *pb.ResumePlan, _ error) {
	if err := spec.Check(request.Spec); err != nil {
		return nil, Refusal(err)
	}
	spec.MarkCollectedFiles(request.Spec, true)
	var refusal error
	if err := s.Source.Read(ctx, func(c *core.Core) { plan, refusal = c.PlanResume(request) }); err != nil {
		return nil, err
	}
	return plan, Refusal(refusal)
}
