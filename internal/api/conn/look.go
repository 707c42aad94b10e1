package conn

import (
	"context"
	"fmt"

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

// ShowFirst is Show for the first of a target's tasks.
func (c *Client) ShowFirst(ctx context.Context, target string) (view.TaskDetails, error) {
	page, err := read(ctx, c, reader.ListTasks, &pb.ListTasksRequest{Target: text.Valid(target), Limit: 1})
	if len(page.GetTasks()) == 0 {
		return view.TaskDetails{}, err
	}
	return c.Show(ctx, fmt.Sprintf("%d.%d", page.Tasks[0].Job, page.Tasks[0].Index))
}

// Usage sums up some jobs, or all.
func (c *Client) Usage(ctx context.Context, jobs ...string) (view.Usage, error) {
	usage, err := read(ctx, c, reader.GetUsage, &pb.UsageRequest{Jobs: view.All(jobs, text.Valid)})
	if err != nil {
		return view.Usage{}, err
	}
	return view.UsageOf(usage), nil
}
