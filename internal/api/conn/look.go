package conn

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Show describes a target of one task.
func (c *Client) Show(ctx context.Context, target string) (view.TaskDetails, error) {
	details, err := read(ctx, c, reader.ShowTask, named(target))
	if err != nil {
		return view.TaskDetails{}, err
	}
	return view.TaskDetailsOf(details), nil
}

// Usage sums up some jobs, or all.
func (c *Client) Usage(ctx context.Context, jobs ...string) (view.Usage, error) {
	usage, err := read(ctx, c, reader.GetUsage, &pb.UsageRequest{Jobs: view.All(jobs, text.Valid)})
	if err != nil {
		return view.Usage{}, err
	}
	return view.UsageOf(usage), nil
}
