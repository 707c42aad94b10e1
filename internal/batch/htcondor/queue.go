package htcondor

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
)

const (
	held = 5
	// heldByUser and heldAtSubmit are holds that someone means to release.
	heldByUser, heldAtSubmit = 1, 15
)

var states = map[int]batch.Status{
	1: {State: batch.Queued, Detail: "Idle"}, 2: {State: batch.Running, Detail: "Running"}, 3: {State: batch.Ended, Detail: "Removed"},
	4: {State: batch.Ended, Detail: "Completed"}, held: {State: batch.Failed, Detail: "Held"},
	6: {State: batch.Ended, Detail: "Transferring Output"}, 7: {State: batch.Running, Detail: "Suspended"},
}

// Query leaves adopted slots to their lease, as their jobs may be in any queue.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	out, err := batch.Run(ctx, os.Environ(), "", "condor_q", "-json", "-constraint", tagAttribute+" isnt undefined",
		"-attributes", "ClusterId,ProcId,JobStatus,HoldReason,HoldReasonCode,"+tagAttribute)
	if err != nil {
		return nil, err
	}
	var ads []struct {
		ClusterID, ProcID, JobStatus, HoldReasonCode int
		HoldReason, MusterPilot                      string
	}
	if strings.TrimSpace(out) != "" && json.Unmarshal([]byte(out), &ads) != nil {
		return nil, fmt.Errorf("condor_q's answer cannot be read: %.200q", out)
	}
	var listing batch.Listing
	for _, ad := range ads {
		status := states[ad.JobStatus]
		status.ID, status.Detail = fmt.Sprintf("%d.%d", ad.ClusterID, ad.ProcID), title+" says "+status.Detail
		if ad.JobStatus == held {
			if status.Detail += " (" + ad.HoldReason + ")"; ad.HoldReasonCode == heldByUser || ad.HoldReasonCode == heldAtSubmit {
				status.State = batch.Queued
			}
		}
		listing.Add(ad.MusterPilot, status)
	}
	statuses := listing.Statuses(title, jobs)
	for i, job := range jobs {
		if job.Adopted {
			statuses[i] = batch.Status{}
		}
	}
	return statuses, nil
}

func (System) Cancel(ctx context.Context, job batch.Job) error {
	_, err := batch.Run(ctx, os.Environ(), "", "condor_rm", "-constraint", fmt.Sprintf("%s == %q", tagAttribute, job.Tag))
	if err != nil && strings.Contains(err.Error(), "Couldn't find/remove all jobs matching") {
		return nil
	}
	return err
}
