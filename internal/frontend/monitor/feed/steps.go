package feed

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
)

// These answers are as the server gives them. Their passwords are for the caller to mask.

// StepGraph describes the steps of a target's job, and the jobs around it.
func (f *Feed) StepGraph(target string) (*pb.StepGraph, error) {
	return Cached(f, "steps "+target, func(ctx context.Context) (*pb.StepGraph, error) {
		return askInsight(ctx, f, pbconnect.InsightClient.GetStepGraph, &pb.Target{Target: target})
	})
}

// ItemTable returns some rows of items by steps. tasks is how many the steps have, which is what the answer costs.
func (f *Feed) ItemTable(request *pb.ItemTableRequest, tasks int64) (*pb.ItemTable, error) {
	return cachedLonger(f, fmt.Sprint("items ", request), func(ctx context.Context) (*pb.ItemTable, int, error) {
		table, err := askInsight(ctx, f, pbconnect.InsightClient.GetItemTable, request)
		return table, int(tasks / scannedTasksPerBeat), err
	})
}

// Attempt describes one attempt of a task, with the end of its output.
func (f *Feed) Attempt(request *pb.AttemptRequest) (*pb.AttemptView, error) {
	return Cached(f, fmt.Sprint("attempt ", request), func(ctx context.Context) (*pb.AttemptView, error) {
		return askInsight(ctx, f, pbconnect.InsightClient.ShowAttempt, request)
	})
}
