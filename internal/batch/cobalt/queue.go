package cobalt

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
)

func stateOf(word string) batch.State {
	switch word {
	case "queued":
		return batch.Queued
	case "starting", "running":
		return batch.Running
	case "exiting", "killing", "done":
		return batch.Ended
	case "dep_fail":
		return batch.Failed
	}
	if strings.HasSuffix(word, "hold") {
		return batch.Queued
	}
	return batch.Unclear
}

// list reads qstat's table. The name comes last, as it may hold spaces.
func list(ctx context.Context) (listing batch.Listing, _ error) {
	out, err := batch.Run(ctx, os.Environ(), "", "qstat", "-u", batch.UserName(), "--header", "JobID:State:JobName")
	// It exits with 1 and says nothing when no job matches.
	if batch.FailedSilently(err) {
		return listing, nil
	}
	if err != nil {
		return listing, err
	}
	_, rows, hasHeader := strings.Cut(out, "===\n")
	if !hasHeader && strings.TrimSpace(out) != "" {
		return listing, fmt.Errorf("qstat's answer cannot be read: %.200q", out)
	}
	for row := range strings.Lines(rows) {
		if fields := strings.Fields(row); len(fields) >= 3 {
			id, state, name := fields[0], fields[1], fields[2]
			listing.Add(name, batch.Status{ID: id, State: stateOf(state), Detail: "Cobalt says " + state})
		}
	}
	return listing, nil
}

func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	listing, err := list(ctx)
	if err != nil {
		return nil, err
	}
	statuses := listing.Statuses("Cobalt", jobs)
	for i, job := range jobs {
		// An allocation may be known only by its node file.
		if job.Adopted && !submittedID().MatchString(job.ID) {
			statuses[i] = batch.Status{}
		}
	}
	return statuses, nil
}

func (System) Cancel(ctx context.Context, job batch.Job) error {
	listing, err := list(ctx)
	if err != nil {
		return err
	}
	status, found := listing.Named(job.Tag)
	if !found {
		return nil
	}
	_, err = batch.Run(ctx, os.Environ(), "", "qdel", status.ID)
	return err
}
