package conn

import (
	"cmp"
	"context"
	"iter"
	"math"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const jobsPerPage = 2000

// JobFilter chooses jobs. All that it gives must hold.
type JobFilter struct {
	// A job must be in one of the States, and have one of the IDs. A list that is empty allows all.
	States []view.State
	IDs    []int
	// Name is a whole name, and NamePrefix the start of one.
	Name, NamePrefix string
	// Newest, unless it is 0, keeps only so many of the jobs that match.
	Newest int
}

func (f JobFilter) encode() (*pb.JobFilter, error) {
	for _, state := range f.States {
		if view.EncodeState(state) == 0 {
			return nil, Invalidf("%q is not a job's state", state)
		}
	}
	if !view.AreCounts(f.IDs...) || !view.AreCounts(f.Newest) {
		return nil, Invalidf("a number in the filter is negative or too large")
	}
	return &pb.JobFilter{
		States:     view.All(f.States, view.EncodeState),
		Ids:        view.All(f.IDs, func(id int) uint32 { return uint32(id) }),
		Name:       text.Valid(f.Name),
		NamePrefix: text.Valid(f.NamePrefix),
	}, nil
}

// FindJobs yields the jobs that match, oldest first.
func (c *Client) FindJobs(ctx context.Context, filter JobFilter) iter.Seq2[view.Job, error] {
	return func(yield func(view.Job, error) bool) {
		encoded, err := filter.encode()
		if err != nil {
			yield(view.Job{}, err)
			return
		}
		for job, err := range c.matchingJobs(ctx, encoded, filter.Newest) {
			if err != nil {
				yield(view.Job{}, err)
				return
			}
			if !yield(view.JobOf(job), nil) {
				return
			}
		}
	}
}

// Jobs lists all jobs, oldest first.
func (c *Client) Jobs(ctx context.Context) ([]view.Job, error) { return c.JobsWhere(ctx, nil, 0) }

// JobsWhere lists the jobs that match, oldest first: the newest so many, or with 0 all.
func (c *Client) JobsWhere(ctx context.Context, filter *pb.JobFilter, newest int) (jobs []view.Job, _ error) {
	for job, err := range c.matchingJobs(ctx, filter, newest) {
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, view.JobOf(job))
	}
	return jobs, nil
}

// StoredJobs is Jobs with what users are not shown.
func (c *Client) StoredJobs(ctx context.Context) (jobs []*pb.Job, _ error) {
	for job, err := range c.matchingJobs(ctx, nil, 0) {
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func (c *Client) matchingJobs(ctx context.Context, filter *pb.JobFilter, newest int) iter.Seq2[*pb.Job, error] {
	return func(yield func(*pb.Job, error) bool) {
		request := &pb.ListJobsRequest{Filter: filter, Newest: uint32(newest)}
		for left := cmp.Or(newest, math.MaxInt); left > 0; {
			request.Limit = uint32(min(left, jobsPerPage))
			page, err := c.JobPage(ctx, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, job := range page.Jobs {
				if !yield(job, nil) {
					return
				}
				request.After = job.Id
			}
			if !page.More {
				return
			}
			left -= len(page.Jobs)
			request.Newest = 0
		}
	}
}

// JobPage makes one request.
func (c *Client) JobPage(ctx context.Context, request *pb.ListJobsRequest) (*pb.JobList, error) {
	page, err := read(ctx, c, reader.ListJobs, request)
	if err != nil || page.IsFiltered {
		return page, err
	}
	// The server is an older muster, whose journal this one can read.
	page, err = c.Stored.ListJobs(ctx, request)
	return page, translate(err)
}
