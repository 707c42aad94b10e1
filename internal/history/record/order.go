package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/ranges"
)

// InOrder returns the jobs by id, except that a job comes after all those in its After. These can have higher ids if
// the job was resumed. It leaves out jobs that wait for each other.
func (r *Record) InOrder() (ordered []*Job) {
	var unplaced ranges.Set
	for _, job := range r.Jobs {
		unplaced.Add(ranges.One(uint32(job.ID)))
	}
	isUnplaced := func(span ranges.Span) bool { return len(unplaced.Within(span)) > 0 }
	isReady := func(job *Job) bool {
		return !slices.ContainsFunc(slices.Concat(job.After, job.AfterEach, job.AfterAny), isUnplaced)
	}
	var waiting []*Job
	for _, job := range r.Jobs {
		waiting = append(waiting, job)
		for {
			i := slices.IndexFunc(waiting, isReady)
			if i < 0 {
				break
			}
			unplaced.Remove(ranges.One(uint32(waiting[i].ID)))
			ordered = append(ordered, waiting[i])
			waiting = slices.Delete(waiting, i, i+1)
		}
	}
	return ordered
}

// Lineage is the same for a job and for all its replays, in any record. It is "" for a job that was written by hand.
func (r *Record) Lineage(job *Job) string {
	if job.Spec.ReplayOf != "" || r.Began.IsZero() {
		return job.Spec.ReplayOf
	}
	submitted := r.Began.Add(job.Submitted).UTC().Round(time.Microsecond)
	return fmt.Sprintf("job %d of %s", job.ID, submitted.Format(time.RFC3339Nano))
}

// Superseded returns the jobs that a later one of the record has run again. What had not succeeded belongs to
// the later job, in which the user may have corrected it.
func (r *Record) Superseded() map[*Job]bool {
	superseded := map[*Job]bool{}
	latest := map[string]*Job{}
	for _, job := range r.Jobs {
		lineage := r.Lineage(job)
		if earlier := latest[lineage]; earlier != nil && lineage != "" {
			superseded[earlier] = true
		}
		latest[lineage] = job
	}
	return superseded
}
