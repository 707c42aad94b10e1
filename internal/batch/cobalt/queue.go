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

// table asks qstat for some columns, and returns the words of each row.
func table(ctx context.Context, columns string, selection ...string) (rows [][]string, _ error) {
	out, err := batch.Run(ctx, os.Environ(), "", append([]string{"qstat", "--header", columns}, selection...)...)
	if err != nil {
		return nil, err
	}
	// The heading is there even with no jobs.
	_, body, hasHeading := strings.Cut(out, "===\n")
	if !hasHeading {
		return nil, fmt.Errorf("qstat's answer cannot be read: %.200q", out)
	}
	for row := range strings.Lines(body) {
		rows = append(rows, strings.Fields(row))
	}
	return rows, nil
}

// list asks for the name last, as it may hold spaces.
func list(ctx context.Context) (listing batch.Listing, _ error) {
	rows, err := table(ctx, "JobID:State:JobName", "-u", batch.UserName())
	for _, row := range rows {
		if len(row) >= 3 {
			id, state, name := row[0], row[1], row[2]
			listing.Add(name, batch.Status{ID: id, State: stateOf(state), Detail: "Cobalt says " + state})
		}
	}
	return listing, err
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
