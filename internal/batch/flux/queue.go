package flux

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
)

var states = map[string]batch.State{
	"NEW": batch.Queued, "DEPEND": batch.Queued, "PRIORITY": batch.Queued, "SCHED": batch.Queued,
	"RUN": batch.Running, "CLEANUP": batch.Ended,
	"COMPLETED": batch.Ended, "CANCELED": batch.Ended, "TIMEOUT": batch.Ended,
	"FAILED": batch.Failed,
}

// A description is what `flux jobs --json` says of a job.
type description struct {
	JobID, Name, Status string
	Urgency             *int
	Dependencies        []string
	Exception           struct{ Note string }
	Annotations         struct {
		Sched struct {
			ReasonPending string `json:"reason_pending"`
		}
	}
}

func (d description) status() batch.Status {
	status := batch.Status{ID: plainID(d.JobID), State: states[d.Status], Detail: "Flux says " + d.Status}
	if reason := d.reason(); reason != "" {
		status.Detail += " (" + reason + ")"
	}
	return status
}

func (d description) reason() string {
	switch {
	case states[d.Status] != batch.Queued:
		return d.Exception.Note
	case len(d.Dependencies) > 0:
		return "waits for " + strings.Join(d.Dependencies, ", ")
	case d.Urgency != nil && *d.Urgency == 0:
		return "held"
	}
	return d.Annotations.Sched.ReasonPending
}

// describe runs `flux jobs`, which prints an object if it is asked for one id, and otherwise a list of them.
func describe(ctx context.Context, arguments ...string) ([]description, error) {
	out, err := ask(ctx, append([]string{"--root", "jobs", "--json"}, arguments...)...)
	if err != nil {
		return nil, err
	}
	var answer struct {
		description
		Jobs []description
	}
	if err := json.Unmarshal([]byte(out), &answer); err != nil {
		return nil, fmt.Errorf("the answer of `flux jobs` cannot be read: %.200q", out)
	}
	if answer.JobID != "" {
		return []description{answer.description}, nil
	}
	return answer.Jobs, nil
}

// Query lists the user's active jobs, which also finds a pilot whose id was never learned. It asks for ended jobs only
// by id, as a user may have a million.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	active, err := describe(ctx, "--count=0")
	if err != nil {
		return nil, err
	}
	outermost := slices.Clone(jobs)
	var missing []string
	for i, job := range jobs {
		id, _, _ := strings.Cut(job.ID, "/")
		outermost[i].ID = id
		isActive := slices.ContainsFunc(active, func(d description) bool { return plainID(d.JobID) == id })
		if id != "" && !isActive && !strings.HasPrefix(id, noJobPrefix) {
			missing = append(missing, id)
		}
	}
	var ended []description
	if missing != nil {
		// This only adds the reason. It fails if Flux has forgotten them.
		ended, _ = describe(ctx, missing...)
	}
	var listing batch.Listing
	for _, d := range slices.Concat(ended, active) {
		listing.Add(d.Name, d.status())
	}
	statuses := listing.Statuses("Flux", outermost)
	for i, job := range jobs {
		if strings.HasPrefix(job.ID, noJobPrefix) {
			statuses[i] = batch.Status{State: batch.Unclear}
		}
	}
	return statuses, nil
}

// Cancel goes by the name, because ids start again in a new instance.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	active, err := describe(ctx, "--name="+job.Tag)
	if err != nil {
		return err
	}
	for _, d := range active {
		if d.Name != job.Tag || d.status().State == batch.Ended {
			continue
		}
		_, err := ask(ctx, "--root", "cancel", d.status().ID)
		if err != nil && !batch.FailedWith(err, "job is inactive", "unknown job id") {
			return err
		}
	}
	return nil
}
