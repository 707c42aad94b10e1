package report

import (
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/history/record"
)

// A tally counts tasks by their state, and their attempts by how they ended.
type tally struct {
	Name string
	view.Counts
	Attempts, FailedAttempts, CutShort int
	// IsInferred is set if the record does not tell all waiting tasks from cancelled ones.
	IsInferred bool
}

// talliesOf has one for each of the newest jobs, and says how many more there are.
func talliesOf(r *record.Record) (total tally, jobs []tally, more int) {
	more = max(0, len(r.Jobs)-mostRows)
	for i, job := range r.Jobs {
		one := tallyOf(job)
		total.add(one)
		if i >= more {
			jobs = append(jobs, one)
		}
	}
	return total, jobs, more
}

func jobName(job *record.Job) string {
	return strings.TrimSpace(fmt.Sprint(job.ID, " ", job.Spec.Name))
}

func tallyOf(job *record.Job) tally {
	counts, areExact := job.Counts()
	t := tally{Name: jobName(job), Counts: counts, Attempts: len(job.Attempts), IsInferred: !areExact}
	for _, a := range job.Attempts {
		switch a.State {
		case record.Failed:
			t.FailedAttempts++
		case record.Interrupted, record.Cancelled:
			t.CutShort++
		}
	}
	return t
}

func (t *tally) add(other tally) {
	t.Tasks += other.Tasks
	t.Waiting += other.Waiting
	t.Running += other.Running
	t.Succeeded += other.Succeeded
	t.Failed += other.Failed
	t.Cancelled += other.Cancelled
	t.Attempts += other.Attempts
	t.FailedAttempts += other.FailedAttempts
	t.CutShort += other.CutShort
	t.IsInferred = t.IsInferred || other.IsInferred
}
