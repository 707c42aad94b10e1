package replay

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Run is a replay under way.
type Run struct {
	*Plan
	Client *conn.Client
	// Name is the Bookmark's.
	Name string
	// Temporary is set on a temporary server.
	Temporary bool
	// Await returns when a job of the workspace has ended.
	Await func(ctx context.Context, job int) error
	// Ended is called for each batch that has ended.
	Ended func(*Outcome)

	// jobs has each batch's number in the workspace, once it is submitted.
	jobs     map[*Batch]int
	outcomes map[*Batch]*Outcome
}

// Go submits the batches in order, each once those that it follows have ended. A batch that the workspace has already
// is not submitted twice.
func (r *Run) Go(ctx context.Context) (Summary, error) {
	r.jobs = map[*Batch]int{}
	r.outcomes = map[*Batch]*Outcome{}
	for _, b := range r.Batches {
		if err := r.awaitAll(ctx, b.Follows); err != nil {
			return Summary{}, err
		}
		if err := r.submit(ctx, b); err != nil {
			return Summary{}, fmt.Errorf("%s: %w", b.Title(), err)
		}
	}
	if err := r.awaitAll(ctx, r.Batches); err != nil {
		return Summary{}, err
	}
	var outcomes []*Outcome
	for _, b := range r.Batches {
		outcomes = append(outcomes, r.outcomes[b])
	}
	return summarise(outcomes), nil
}

func (r *Run) submit(ctx context.Context, b *Batch) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	b.Spec.Origin = origin.Own()
	b.NameEarlier(func(earlier *Batch) string { return fmt.Sprint(r.jobs[earlier]) })
	request := &pb.SubmitRequest{
		Request: fmt.Sprint(r.Name, "-", b.Recorded.ID),
		Spec:    b.Spec,
		MustFit: r.Temporary || b.Spec.Cluster != nil,
	}
	// A signal must not leave it unknown whether there is a job to cancel.
	response, err := r.Client.SubmitAsIs(context.WithoutCancel(ctx), request)
	if err != nil {
		return err
	}
	r.jobs[b] = int(response.Job.Id)
	return nil
}

func (r *Run) awaitAll(ctx context.Context, batches []*Batch) error {
	for _, b := range batches {
		if r.outcomes[b] != nil {
			continue
		}
		if err := r.awaitWithChildren(ctx, b); err != nil {
			return err
		}
		if err := r.repeatRetries(ctx, b); err != nil {
			return err
		}
		outcome, err := compare(ctx, r.Client, b, r.jobs[b])
		if err != nil {
			return err
		}
		r.outcomes[b] = outcome
		r.Ended(outcome)
	}
	return nil
}

// repeatRetries gives the tasks of a batch that has ended what recorded retries gave them. Other requests are only for
// those that need them here too.
func (r *Run) repeatRetries(ctx context.Context, b *Batch) error {
	for _, retry := range b.Recorded.Retries {
		indices := b.ownIndices(retry.Indices)
		if len(indices) == 0 {
			continue
		}
		_, err := r.Client.Retry(ctx, conn.Retry{
			Target:    fmt.Sprint(r.jobs[b], ".", strings.Join(indices, ",")),
			Succeeded: len(retry.Amendment.Env) > 0,
			Amendment: retry.Amendment,
		})
		// It is refused if what the tasks come after has failed, which the comparison shows.
		if err != nil && !errors.Is(err, conn.ErrInvalid) {
			return err
		}
		if err := r.awaitWithChildren(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// awaitWithChildren also waits for the jobs that a batch's tasks submit, if the record shows that they do.
func (r *Run) awaitWithChildren(ctx context.Context, b *Batch) error {
	if err := r.Await(ctx, r.jobs[b]); err != nil || !r.parents[b.Recorded.ID] {
		return err
	}
	for {
		children, err := r.Client.NextToAwait(ctx, &pb.JobFilter{DescendsFrom: uint32(r.jobs[b])})
		if err != nil || len(children) == 0 {
			return err
		}
		if err := r.Await(ctx, children[0].ID); err != nil {
			return err
		}
	}
}

// Open lists the workspace's jobs that may not have ended.
func (r *Run) Open() (jobs []int) {
	for _, b := range r.Batches {
		if r.jobs[b] != 0 && r.outcomes[b] == nil {
			jobs = append(jobs, r.jobs[b])
		}
	}
	return jobs
}
