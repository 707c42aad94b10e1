package gridengine

import (
	"context"
	"encoding/xml"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/batch"
)

// stateOf reads a row of letters, such as hqw.
func stateOf(letters string) batch.State {
	switch {
	case strings.Contains(letters, "E"):
		return batch.Failed
	case strings.Contains(letters, "d"):
		return batch.Ended
	case strings.Contains(letters, "q"):
		return batch.Queued
	case strings.ContainsAny(letters, "rtsST"):
		return batch.Running
	}
	return batch.Unclear
}

type listedJob struct {
	ID    string `xml:"JB_job_number"`
	Name  string `xml:"JB_name"`
	State string `xml:"state"`
}

var errorReason = lazy.Regexp(`(?m)^error reason\s+\d+:\s*(.*)$`)

// Query asks for XML, as the table cuts names short.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	out, err := batch.Run(ctx, os.Environ(), "", "qstat", "-xml", "-u", batch.UserName())
	if err != nil {
		return nil, err
	}
	var answer struct {
		XMLName xml.Name    `xml:"job_info"`
		Running []listedJob `xml:"queue_info>job_list"`
		Pending []listedJob `xml:"job_info>job_list"`
	}
	if err := xml.Unmarshal([]byte(strings.ToValidUTF8(out, "?")), &answer); err != nil {
		return nil, fmt.Errorf("qstat's answer cannot be read: %.200q", out)
	}
	var listing batch.Listing
	for _, job := range append(answer.Running, answer.Pending...) {
		listing.Add(job.Name, batch.Status{ID: job.ID, State: stateOf(job.State), Detail: title + " says " + job.State})
	}
	statuses := listing.Statuses(title, jobs)
	for i, status := range statuses {
		if status.State == batch.Failed {
			out, _ := batch.Run(ctx, os.Environ(), "", "qstat", "-j", status.ID)
			if reason := errorReason().FindStringSubmatch(out); reason != nil {
				statuses[i].Detail += ": " + reason[1]
			}
		}
	}
	return statuses, nil
}

// Cancel goes by name, which unlike an id is never reused.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	_, err := batch.Run(ctx, os.Environ(), "", "qdel", job.Tag)
	if batch.FailedWith(err, "does not exist", "already in deletion") {
		return nil
	}
	return err
}
