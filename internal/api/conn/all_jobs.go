package conn

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// mostAwaited is how many unfinished jobs are waited for one by one.
const mostAwaited = 20

// Unfinished returns a copy of a filter that only unfinished jobs meet.
func Unfinished(filter *pb.JobFilter) *pb.JobFilter {
	narrowed := proto.CloneOf(filter)
	narrowed.States = []pb.TaskState{pb.TaskState_TASK_STATE_WAITING, pb.TaskState_TASK_STATE_RUNNING}
	return narrowed
}

// Batch chooses the jobs that end by themselves. Inside a task it chooses only what the task's job has led to, since
// that job and those after it wait for the caller. A job that an edit has replaced is left out.
func (c *Client) Batch() *pb.JobFilter {
	filter := &pb.JobFilter{Batch: true}
	if c.Dir.Is(os.Getenv(workspace.Variable)) {
		filter.DescendsFrom = origin.EnclosingJob()
	}
	return filter
}

// Services lists the unfinished jobs that Batch leaves out because they stay up until they are stopped.
func (c *Client) Services(ctx context.Context) (services []view.Job, _ error) {
	filter := Unfinished(c.Batch())
	filter.Batch = false
	for job, err := range c.matchingJobs(ctx, filter, 0) {
		if err != nil {
			return nil, err
		}
		if job.Service {
			services = append(services, view.JobOf(job))
		}
	}
	return services, nil
}

// NextToAwait is for a caller that waits for all jobs of a filter, and asks again until there are none. Of many it
// returns only the newest, as most of the others will have ended by the time that one has.
func (c *Client) NextToAwait(ctx context.Context, filter *pb.JobFilter) ([]view.Job, error) {
	jobs, err := c.JobsWhere(ctx, Unfinished(filter), mostAwaited+1)
	if len(jobs) > mostAwaited {
		jobs = jobs[mostAwaited:]
	}
	return jobs, err
}

// AwaitAll calls await for unfinished jobs of Batch, until there is none. It returns how all of them have ended,
// oldest first.
func (c *Client) AwaitAll(ctx context.Context, await func(view.Job) (view.Job, error)) ([]view.Job, error) {
	ended := map[int]view.Job{}
	for {
		if err := c.awaitUnfinished(ctx, await, ended); err != nil {
			return nil, err
		}
		jobs, err := c.JobsWhere(ctx, c.Batch(), 0)
		if err != nil {
			return nil, err
		}
		// A job may have come, or been retried, between the two lists.
		if slices.ContainsFunc(jobs, func(job view.Job) bool { return !job.State.Finished() }) {
			continue
		}
		for _, job := range jobs {
			ended[job.ID] = job
		}
		return view.All(slices.Sorted(maps.Keys(ended)), func(id int) view.Job { return ended[id] }), nil
	}
}

func (c *Client) awaitUnfinished(
	ctx context.Context, await func(view.Job) (view.Job, error), ended map[int]view.Job,
) error {
	for {
		jobs, err := c.NextToAwait(ctx, c.Batch())
		if err != nil || len(jobs) == 0 {
			return err
		}
		for _, job := range jobs {
			job, err = await(job)
			// It has been forgotten before its turn came.
			if errors.Is(err, ErrInvalid) {
				continue
			}
			if err != nil {
				return err
			}
			ended[job.ID] = job
		}
	}
}
