package conn

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Batch lists the jobs that end by themselves, and apart from them those that stay up until they are stopped. Inside
// a task it lists only what the task's job has led to, since that job and those after it wait for the caller. A job
// that an edit has replaced is left out.
func (c *Client) Batch(ctx context.Context) (batch, services []*pb.Job, _ error) {
	list, err := read(ctx, c, reader.ListJobs, &pb.Empty{})
	if err != nil {
		return nil, nil, err
	}
	enclosing := origin.EnclosingJob()
	isInTask := enclosing != 0 && c.Dir.Is(os.Getenv(workspace.Variable))
	family := map[uint32]bool{enclosing: true}
	for _, job := range list.Jobs {
		if isInTask && !family[job.Parent] {
			continue
		}
		family[job.Id] = true
		switch {
		case job.Service:
			services = append(services, job)
		case job.ReplacedBy == 0:
			batch = append(batch, job)
		}
	}
	return batch, services, nil
}

// AwaitAll calls await for each unfinished job of Batch, until there is none. It returns how all of them have ended,
// oldest first.
func (c *Client) AwaitAll(ctx context.Context, await func(view.Job) (view.Job, error)) ([]view.Job, error) {
	ended := map[int]view.Job{}
	for {
		batch, _, err := c.Batch(ctx)
		if err != nil {
			return nil, err
		}
		hasWaited := false
		for _, job := range view.All(batch, view.JobOf) {
			if !job.State.Finished() {
				hasWaited = true
				job, err = await(job)
			}
			// It has been forgotten before its turn came.
			if errors.Is(err, ErrInvalid) {
				err = nil
				continue
			}
			if err != nil {
				return nil, err
			}
			ended[job.ID] = job
		}
		if !hasWaited {
			return view.All(slices.Sorted(maps.Keys(ended)), func(id int) view.Job { return ended[id] }), nil
		}
	}
}
