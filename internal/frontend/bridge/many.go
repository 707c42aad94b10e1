package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// These operations are about many jobs at once.

// submitMany answers with the jobs before the first refusal, and with that.
func (r *request) submitMany(ctx context.Context) (any, error) {
	// The script's end must not leave it unknown whether there are jobs to release.
	responses, err := r.session.SubmitManyAsIs(context.WithoutCancel(ctx), len(r.Many), r.submissionAt)
	ids := []uint32{}
	var warnings []string
	for _, response := range responses {
		ids = append(ids, response.Job.Id)
		warnings = append(warnings, response.Warnings...)
		r.bridge.noteJob()
		if r.Attached {
			r.bridge.held.add(r.session, response.Job.Id)
		}
	}
	answer := map[string]any{"jobs": ids, "warnings": slices.Compact(warnings)}
	if errors.Is(err, conn.ErrInvalid) {
		answer["refusal"] = err.Error()
		return answer, nil
	}
	return answer, err
}

func (r *request) submissionAt(position int) (*pb.SubmitRequest, error) {
	given := r.Many[position]
	one := *r
	one.ID = fmt.Sprint(r.ID, ".", position)
	one.Table, one.Items, one.Resume = given.Table, given.Items, given.Resume
	job, err := one.readJob()
	if err != nil {
		return nil, err
	}
	submission := one.onBehalfOfScript(job)
	submission.MustFit = submission.MustFit || given.MustFit
	return submission, nil
}

func (r *request) jobs(ctx context.Context) (any, error) {
	jobs := []view.Job{}
	for job, err := range r.session.FindJobs(ctx, r.Filter) {
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// awaited chooses the jobs that a script waits for when it waits for all.
func (r *request) awaited() *pb.JobFilter {
	filter := r.session.Batch()
	filter.NotSuspended = true
	return filter
}

func (r *request) batch(ctx context.Context) (any, error) {
	return r.session.JobsWhere(ctx, r.awaited(), 0)
}

func (r *request) toAwait(ctx context.Context) (any, error) {
	return r.session.NextToAwait(ctx, r.awaited())
}

func (r *request) endCursor(ctx context.Context) (any, error) { return r.session.EndCursor(ctx) }

// ends returns a page. If nothing has ended in any job, it adds what keeps the followed ones from running.
func (r *request) ends(ctx context.Context) (any, error) {
	options := conn.EndOptions{Cursor: r.Since, IDs: r.Filter.IDs, Name: r.Filter.Name, NamePrefix: r.Filter.NamePrefix}
	page, err := r.session.NextEnds(ctx, options, r.timeout())
	if err != nil {
		return nil, err
	}
	var warnings []string
	if page.Cursor == r.Since {
		warnings, err = r.whyNothingEnds(ctx)
	}
	return map[string]any{"ends": page.Ends, "cursor": page.Cursor, "more": page.More, "warnings": warnings}, err
}

// whyNothingEnds goes by the oldest job that waits, as the others may wait for that one. It fails if that never runs.
func (r *request) whyNothingEnds(ctx context.Context) ([]string, error) {
	filter := &pb.JobFilter{
		States: []pb.TaskState{pb.TaskState_TASK_STATE_WAITING}, NotSuspended: true,
		Ids:  view.All(r.Filter.IDs, func(id int) uint32 { return uint32(id) }),
		Name: text.Valid(r.Filter.Name), NamePrefix: text.Valid(r.Filter.NamePrefix),
	}
	page, err := r.session.JobPage(ctx, &pb.ListJobsRequest{Filter: filter, Limit: 1})
	if err != nil || len(page.Jobs) == 0 {
		return nil, err
	}
	r.Target = fmt.Sprint(page.Jobs[0].Id)
	update, err := r.watchUntil(ctx, func(conn.Update) bool { return true })
	return update.Warnings, err
}
