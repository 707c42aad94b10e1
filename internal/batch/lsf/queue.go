package lsf

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
)

// states lacks UNKWN: the job's host does not answer, and the job may still be running.
var states = map[string]batch.State{
	"PEND": batch.Queued, "PSUSP": batch.Queued, "WAIT": batch.Queued, "PROV": batch.Queued,
	"RUN": batch.Running, "USUSP": batch.Running, "SSUSP": batch.Running,
	"DONE": batch.Ended, "ZOMBI": batch.Ended,
	"EXIT": batch.Failed,
}

// noValue is what bjobs prints for an empty field.
const noValue = "-"

// describe returns a row for each job that the arguments select. Only the last field may hold any text.
func describe(ctx context.Context, fields []string, arguments ...string) (rows [][]string, _ error) {
	format := strings.Join(fields, " ") + " delimiter='|'"
	words := append([]string{program("bjobs"), "-noheader", "-o", format}, arguments...)
	out, err := batch.Run(ctx, os.Environ(), "", words...)
	// Whether an empty list is a failure depends on the release.
	if batch.FailedWith(err, "job found", "> is not found") {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(out) {
		if row := strings.SplitN(strings.TrimSpace(line), "|", len(fields)); len(row) == len(fields) {
			rows = append(rows, row)
		}
	}
	if rows == nil && strings.TrimSpace(out) != "" && !strings.Contains(out, "job found") {
		return nil, fmt.Errorf("the answer of bjobs cannot be read: %.200q", out)
	}
	return rows, nil
}

// jobID names an element of an array by its index too.
func jobID(number, index string) string {
	if index == "" || index == "0" || index == noValue {
		return number
	}
	return number + "[" + index + "]"
}

func list(ctx context.Context, arguments ...string) (listing batch.Listing, _ error) {
	fields := []string{"jobid", "jobindex", "stat", "exit_reason", "pend_reason", "job_name"}
	rows, err := describe(ctx, fields, arguments...)
	for _, row := range rows {
		number, index, state, exitReason, pendingReason, name := row[0], row[1], row[2], row[3], row[4], row[5]
		status := batch.Status{ID: jobID(number, index), State: states[state], Detail: "LSF says " + state}
		reason := exitReason
		if status.State == batch.Queued {
			reason = strings.TrimSuffix(pendingReason, ";")
		}
		if reason != noValue && reason != "" {
			status.Detail += " (" + reason + ")"
		}
		if status.State == batch.Failed && wasRemoved(exitReason) {
			status.State = batch.Ended
		}
		listing.Add(name, status)
	}
	return listing, err
}

// wasRemoved tells the ends that say nothing against the pool from the others, which LSF calls EXIT too.
func wasRemoved(exitReason string) bool {
	for _, phrase := range []string{"by owner", "administrator", "run time limit", "preemption"} {
		if strings.Contains(exitReason, phrase) {
			return true
		}
	}
	return false
}

// Query lists the user's jobs, with those that have ended lately. That also finds a pilot whose id was never learned.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	listing, err := list(ctx, "-a")
	if err != nil {
		return nil, err
	}
	return listing.Statuses("LSF", jobs), nil
}

// Cancel goes by the name, because LSF reuses ids.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	listing, err := list(ctx, "-J", job.Tag)
	if err != nil {
		return err
	}
	status, found := listing.Named(job.Tag)
	if !found || status.State == batch.Ended || status.State == batch.Failed {
		return nil
	}
	_, err = batch.Run(ctx, os.Environ(), "", "bkill", status.ID)
	if batch.FailedWith(err, "already finished", "No matching job found") {
		return nil
	}
	return err
}
