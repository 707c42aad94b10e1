package slurm

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/batch"
)

var states = map[string]batch.State{
	"PENDING": batch.Queued, "CONFIGURING": batch.Queued,
	"REQUEUED": batch.Queued, "REQUEUE_HOLD": batch.Queued, "REQUEUE_FED": batch.Queued, "RESV_DEL_HOLD": batch.Queued,
	"RUNNING": batch.Running, "SUSPENDED": batch.Running, "STOPPED": batch.Running,
	"RESIZING": batch.Running, "SIGNALING": batch.Running,
	"COMPLETING": batch.Ended, "STAGE_OUT": batch.Ended, "COMPLETED": batch.Ended,
	"CANCELLED": batch.Ended, "TIMEOUT": batch.Ended, "PREEMPTED": batch.Ended,
	"DEADLINE": batch.Ended, "REVOKED": batch.Ended,
	"FAILED": batch.Failed, "NODE_FAIL": batch.Failed, "BOOT_FAIL": batch.Failed, "OUT_OF_MEMORY": batch.Failed,
}

// Slurm accepts a job that asks for more than it will ever give, and leaves it pending for one of these reasons.
var neverStarts = lazy.Regexp(`^(Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)|` +
	`(QOS|Assoc)Max\w+PerJob(Limit)?)$`)

// unfilteredEnv drops the user's own defaults, which could hide a job or ask for confirmation.
func unfilteredEnv() []string {
	return batch.Without(os.Environ(), func(name string) bool { return batch.HasPrefix(name, "SQUEUE_", "SCANCEL_") })
}

func ownJobs() string { return fmt.Sprintf("--user=%d", os.Getuid()) }

const unknownJob = "Invalid job id"

// Query lists the user's jobs rather than the given ids: that is one cheap request to the controller, and it also
// finds a pilot whose id was never learned.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	out, err := batch.Run(ctx, unfilteredEnv(), "",
		"squeue", "--noheader", "--all", "--states=all", ownJobs(), "--format=%A|%T|%r|%j")
	if err != nil && !batch.FailedWith(err, unknownJob) {
		return nil, err
	}
	var listing batch.Listing
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 4)
		if len(fields) < 4 {
			continue
		}
		id, state, reason, name := fields[0], fields[1], fields[2], fields[3]
		listing.Add(name, statusOf(id, state, reason))
	}
	if listing.Empty() && strings.TrimSpace(out) != "" {
		return nil, fmt.Errorf("squeue's answer cannot be read: %.200q", out)
	}
	return listing.Statuses("Slurm", jobs), nil
}

func statusOf(id, state, reason string) batch.Status {
	status := batch.Status{ID: id, State: states[state], Detail: "Slurm says " + state}
	if reason != "None" && reason != "" {
		status.Detail += " (" + reason + ")"
	}
	if status.State == batch.Queued && neverStarts().MatchString(reason) {
		status.State = batch.Failed
		status.Detail += batch.NeverStartsHint
		if strings.HasPrefix(reason, "Partition") {
			status.Detail += ", to what `sinfo -o '%P %D %c %m %l'` shows"
		}
	}
	return status
}

// Cancel names the tag too, so that an id that Slurm has reused never cancels another job.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	words := []string{"scancel", ownJobs(), "--name=" + job.Tag}
	if job.ID != "" {
		words = append(words, job.ID)
	}
	_, err := batch.Run(ctx, unfilteredEnv(), "", words...)
	if batch.FailedWith(err, unknownJob, "already complet") {
		return nil
	}
	return err
}
