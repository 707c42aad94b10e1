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

// Slurm accepts a job that asks for more than it will ever give, and leaves it pending for one of these reasons. Of a
// job that may run in several partitions, it gives the reason for any one.
var neverStarts = lazy.Regexp(`^(Partition(TimeLimit|NodeLimit|Config)|BadConstraints|` +
	`(QOS|Assoc)Max\w+PerJob(Limit)?)$`)

// unfilteredEnv drops the user's own defaults, which could hide a job or ask for confirmation.
func unfilteredEnv() []string {
	return batch.Without(os.Environ(), func(name string) bool {
		return batch.HasPrefix(name, "SQUEUE_", "SCANCEL_") || name == "SLURM_CLUSTERS"
	})
}

// clustersFor says where a job is, or may be. It is "" for the cluster that this host belongs to.
func clustersFor(job batch.Job) string {
	if job.ID == "" {
		return clustersOf(job.Pool)
	}
	_, cluster, _ := strings.Cut(job.ID, ";")
	return cluster
}

func onClusters(clusters string, words ...string) []string {
	if clusters != "" {
		words = append(words, "--clusters="+clusters)
	}
	return words
}

func ownJobs() string { return fmt.Sprintf("--user=%d", os.Getuid()) }

const unknownJob = "Invalid job id"

// Query lists the user's jobs rather than the given ids: that is one cheap request to a controller, and it also finds a
// pilot whose id was never learned.
func (System) Query(ctx context.Context, jobs []batch.Job) (statuses []batch.Status, err error) {
	listings := map[string]batch.Listing{}
	for _, job := range jobs {
		clusters := clustersFor(job)
		if _, isKnown := listings[clusters]; !isKnown {
			if listings[clusters], err = list(ctx, clusters); err != nil {
				return nil, err
			}
		}
		statuses = append(statuses, listings[clusters].Statuses("Slurm", []batch.Job{job})...)
	}
	return statuses, nil
}

func list(ctx context.Context, clusters string) (listing batch.Listing, _ error) {
	words := onClusters(clusters, "squeue", "--noheader", "--all", "--states=all", ownJobs(), "--format=%A|%T|%r|%P|%j")
	out, err := batch.Run(ctx, unfilteredEnv(), "", words...)
	if err != nil && !batch.FailedWith(err, unknownJob) {
		return listing, err
	}
	cluster, hasOtherLines := clusters, false
	for line := range strings.Lines(out) {
		line = strings.TrimSpace(line)
		fields := strings.SplitN(line, "|", 5)
		if name, isHeading := strings.CutPrefix(line, "CLUSTER: "); isHeading {
			cluster = name
		} else if len(fields) < 5 {
			hasOtherLines = hasOtherLines || line != ""
		} else {
			id, state, reason, partitions, name := fields[0], fields[1], fields[2], fields[3], fields[4]
			if clusters != "" {
				id += ";" + cluster
			}
			listing.Add(name, statusOf(id, state, reason, partitions))
		}
	}
	if listing.Empty() && hasOtherLines {
		return listing, fmt.Errorf("squeue's answer cannot be read: %.200q", out)
	}
	return listing, nil
}

func statusOf(id, state, reason, partitions string) batch.Status {
	status := batch.Status{ID: id, State: states[state], Detail: "Slurm says " + state}
	if reason != "None" && reason != "" {
		status.Detail += " (" + reason + ")"
	}
	if status.State == batch.Queued && neverStarts().MatchString(reason) && !strings.Contains(partitions, ",") {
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
	words := onClusters(clustersFor(job), "scancel", ownJobs(), "--name="+job.Tag)
	if number, _, _ := strings.Cut(job.ID, ";"); number != "" {
		words = append(words, number)
	}
	_, err := batch.Run(ctx, unfilteredEnv(), "", words...)
	if batch.FailedWith(err, unknownJob, "already complet") {
		return nil
	}
	return err
}
