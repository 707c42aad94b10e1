package query

import (
	"context"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

func (s *Service) GetStepGraph(ctx context.Context, request *pb.Target) (graph *pb.StepGraph, err error) {
	err = s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) { graph = c.StepGraph(target) })
	return graph, err
}

func (s *Service) GetItemTable(ctx context.Context, request *pb.ItemTableRequest) (table *pb.ItemTable, err error) {
	err = s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		table = c.ItemTable(target, request)
	})
	return table, err
}

// ShowAttempt describes one attempt of a task, with the end of its output.
func (s *Service) ShowAttempt(ctx context.Context, request *pb.AttemptRequest) (*pb.AttemptView, error) {
	var owner core.Target
	var refusal error
	var end int64
	view := &pb.AttemptView{}
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		owner = target
		view.Details, refusal = c.ShowAttempt(target, request)
		end = c.OutputEnd()
	})
	if err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, Refusal(refusal)
	}
	var last int64
	for _, attempt := range view.Details.Task.Attempts {
		if request.Attempt == 0 || attempt.Number == request.Attempt {
			last = attempt.Output
		}
	}
	slot := view.Details.Task.Slot
	whole := owner.Layout().Gang(slot)
	isWanted := func(b output.Block) bool {
		return request.Member == "" || gang.Name(whole, int(b.Member)-1) == request.Member
	}
	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	blocks, cut, err := log.TailWhere(last, request.Attempt, tailBytes, isWanted)
	for _, b := range blocks {
		// The attempt may have run in a job that this one is an edit of.
		b.Slot = slot
		view.Blocks = append(view.Blocks, encodeAsPrinted(owner, b))
	}
	view.Cut = cut
	return view, dataLoss(err)
}
