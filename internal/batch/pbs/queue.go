package pbs

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
)

var states = map[string]batch.State{
	"Q": batch.Queued, "H": batch.Queued, "W": batch.Queued, "T": batch.Queued,
	"R": batch.Running, "S": batch.Running, "U": batch.Running, "B": batch.Running,
	"E": batch.Ended, "F": batch.Ended, "X": batch.Ended,
}

// A description is a job's attributes, and its id under "id".
type description map[string]string

// parse reads qstat -f, which wraps a long value onto lines that start with a tab.
func parse(out string) (jobs []description) {
	for line := range strings.Lines(strings.ReplaceAll(out, "\n\t", "")) {
		line = strings.TrimSpace(line)
		if id, starts := strings.CutPrefix(line, "Job Id: "); starts {
			jobs = append(jobs, description{"id": id})
		} else if name, value, ok := strings.Cut(line, " = "); ok && len(jobs) > 0 {
			jobs[len(jobs)-1][name] = value
		}
	}
	return jobs
}

// isOnlyAboutEndedJobs reports whether a command has failed, and complains of nothing else.
func isOnlyAboutEndedJobs(err error) bool {
	failure, ok := errors.AsType[*batch.CommandError](err)
	if !ok || strings.TrimSpace(failure.Stderr) == "" {
		return false
	}
	for line := range strings.Lines(strings.TrimSpace(failure.Stderr)) {
		if !strings.Contains(line, "Unknown Job Id") && !strings.Contains(line, "Job has finished") {
			return false
		}
	}
	return true
}

func describe(ctx context.Context, ids ...string) ([]description, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	out, err := batch.Run(ctx, os.Environ(), "", append([]string{"qstat", "-f"}, ids...)...)
	if err != nil && !isOnlyAboutEndedJobs(err) {
		return nil, err
	}
	return parse(out), nil
}

// idsOf looks up a job whose id was never learned.
func idsOf(ctx context.Context, job batch.Job) ([]string, error) {
	if job.ID != "" {
		return []string{job.ID}, nil
	}
	out, err := batch.Run(ctx, os.Environ(), "", "qselect", "-u", batch.UserName(), "-N", job.Tag)
	return strings.Fields(out), err
}

func list(ctx context.Context, jobs ...batch.Job) (listing batch.Listing, _ error) {
	var ids []string
	for _, job := range jobs {
		own, err := idsOf(ctx, job)
		if err != nil {
			return listing, err
		}
		ids = append(ids, own...)
	}
	descriptions, err := describe(ctx, ids...)
	for _, job := range descriptions {
		status := batch.Status{ID: job["id"], State: states[job["job_state"]], Detail: "PBS says " + job["job_state"]}
		if comment := job["comment"]; comment != "" && status.State != batch.Running {
			status.Detail += " (" + comment + ")"
		}
		if status.State == batch.Queued && strings.Contains(status.Detail, "Can Never Run") {
			status.State = batch.Failed
			status.Detail += batch.NeverStartsHint
		}
		listing.Add(job["Job_Name"], status)
	}
	return listing, err
}

func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	listing, err := list(ctx, jobs...)
	if err != nil {
		return nil, err
	}
	return listing.Statuses("PBS", jobs), nil
}

// Cancel checks the name first, because PBS reuses ids.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	listing, err := list(ctx, job)
	if err != nil {
		return err
	}
	status, found := listing.Named(job.Tag)
	if !found || status.State == batch.Ended {
		return nil
	}
	_, err = batch.Run(ctx, os.Environ(), "", "qdel", status.ID)
	if isOnlyAboutEndedJobs(err) {
		return nil
	}
	return err
}
