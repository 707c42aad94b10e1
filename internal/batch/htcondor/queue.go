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
	// held is a JobStatus.
	held = 5
	// heldByUser and heldAtSubmit are the HoldReasonCodes of holds that someone means to release.
	heldByUser   = 1
	heldAtSubmit = 15
)

// states are by JobStatus.
var states = map[int]batch.Status{
	1:    {State: batch.Queued, Detail: "Idle"},
	2:    {State: batch.Running, Detail: "Running"},
	3:    {State: batch.Ended, Detail: "Removed"},
	4:    {State: batch.Ended, Detail: "Completed"},
	held: {State: batch.Failed, Detail: "Held"},
	6:    {State: batch.Ended, Detail: "Transferring Output"},
	7:    {State: batch.Running, Detail: "Suspended"},
}

type jobAd struct {
	ClusterID, ProcID, JobStatus, HoldReasonCode int
	HoldReason, MusterPilot                      string
}

func (ad jobAd) status() batch.Status {
	status := states[ad.JobStatus]
	status.ID = fmt.Sprintf("%d.%d", ad.ClusterID, ad.ProcID)
	status.Detail = title + " says " + status.Detail
	if ad.JobStatus == held {
		status.Detail += " (" + ad.HoldReason + ")"
		if ad.HoldReasonCode == heldByUser || ad.HoldReasonCode == heldAtSubmit {
			status.State = batch.Queued
		}
	}
	return status
}

// Query leaves adopted slots to their lease, as their jobs may be in any queue.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	out, err := batch.Run(ctx, os.Environ(), "", "condor_q", "-json", "-constraint", tagAttribute+" isnt undefined",
		"-attributes", "ClusterId,ProcId,JobStatus,HoldReason,HoldReasonCode,"+tagAttribute)
	if err != nil {
		return nil, err
	}
	var ads []jobAd
	// With no jobs it prints nothing.
	if strings.TrimSpace(out) != "" {
		if err := json.Unmarshal([]byte(out), &ads); err != nil {
			return nil, fmt.Errorf("condor_q's answer cannot be read: %.200q", out)
		}
	}
	var listing batch.Listing
	for _, ad := range ads {
		listing.Add(ad.MusterPilot, ad.status())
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
	constraint := fmt.Sprintf("%s == %q", tagAttribute, job.Tag)
	_, err := batch.Run(ctx, os.Environ(), "", "condor_rm", "-constraint", constraint)
	if batch.FailedWith(err, "Couldn't find/remove all jobs matching") {
		return nil
	}
	return err
}
