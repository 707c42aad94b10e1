// Package record exports a workspace's history as a folder of text files, and reads it back.
// docs/records.md has the format.
package record

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Format rises when an earlier muster could misread a record.
const Format = 2

// What the folder of a record holds.
const (
	ManifestFile = "record.toml"
	attemptsFile = "attempts.tsv"
	jobsFolder   = "jobs"
)

// Record is a past run. All times in it count from Began.
type Record struct {
	Began time.Time
	// Until is the time that it describes. It may be 0: see End.
	Until  time.Duration
	Pools  []*pb.PoolSpec
	Pilots []Pilot
	Nodes  []Node
	Jobs   []*Job
	// Forgotten counts the jobs that are missing, though the nodes that ran them are there.
	Forgotten int
	// Warnings are about what was read.
	Warnings []string
}

// Never stands for a time that had not come.
const Never time.Duration = -1 << 63

// Pilot is a batch job, or an allocation that muster was started in.
type Pilot struct {
	ID, Nodes                 int
	Pool, System              string
	Submitted, Started, Ended time.Duration
	// Held is what a pool's pilot had on all its nodes. It may be missing: see Holds.
	Held resource.Amount
}

// Node is a machine that ran tasks, from when it joined until it left. Pilot is 0 if it had none.
type Node struct {
	ID, Pilot    int
	Name         string
	Offer        resource.Amount
	Attributes   map[string]string
	Joined, Left time.Duration
	// Limit is the time that it had when it joined, or 0.
	Limit time.Duration
}

// Job is a job, and what became of it.
type Job struct {
	ID int
	// Spec has the reader's environment, and names no job to come after.
	Spec   *pb.JobSpec
	Layout *spec.Layout
	// After has the jobs that had to succeed first, and Follows those that had ended when it was submitted.
	After, Follows ranges.Set
	// AfterEach and AfterAny have the jobs that those flags named.
	AfterEach, AfterAny ranges.Set
	// Parent is the job whose task submitted it, or 0.
	Parent int
	// ReplacedBy is the last edit of it, or 0. That one has the successes that it has taken over.
	ReplacedBy int
	// Cancelled is set if the user cancelled any of it.
	Cancelled bool
	// Interactive jobs took their work from a script as they ran.
	Interactive         bool
	Submitted, Finished time.Duration
	Retries             []Retry
	// Tasks may be nil: see Counts.
	Tasks *view.Counts
	// Attempts are by slot, and then oldest first.
	Attempts []Attempt
}

// State is how an attempt ended.
type State string

// An attempt is Interrupted by the end or the loss of its node.
const (
	Succeeded   State = "succeeded"
	Failed      State = "failed"
	Cancelled   State = "cancelled"
	Interrupted State = "interrupted"
	Running     State = "running"
)

// ByItself reports whether the attempt ran to its own end.
func (s State) ByItself() bool { return s == Succeeded || s == Failed }

// Attempt is one run of a task.
type Attempt struct {
	Slot uint32
	// ExitCode is -1 if there is none.
	ExitCode                 int32
	State                    State
	Nodes                    []uint32
	Start, Duration, CPUTime time.Duration
	// MilliCPUs and MilliGPUs are what it had booked on all its nodes.
	MilliCPUs, MilliGPUs, PeakKiB int64
	Reason                        string
}

// End is when it ended.
func (a Attempt) End() time.Duration { return a.Start + a.Duration }

// Of returns a task's attempts.
func (j *Job) Of(slot uint32) []Attempt {
	belongs := func(i int) bool { return i >= 0 && i < len(j.Attempts) && j.Attempts[i].Slot == slot }
	// Most tasks have one attempt, so the slot is a good guess at the place, and saves the search.
	first := int(slot)
	if !belongs(first) || belongs(first-1) {
		first = sort.Search(len(j.Attempts), func(i int) bool { return j.Attempts[i].Slot >= slot })
	}
	end := first
	for belongs(end) {
		end++
	}
	return j.Attempts[first:end]
}

// Last returns a task's last attempt, which has no State if it never ran.
func (j *Job) Last(slot uint32) Attempt {
	if attempts := j.Of(slot); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return Attempt{ExitCode: -1}
}

// Succeeded reports whether all its tasks have.
func (j *Job) Succeeded() bool {
	for slot := range j.Layout.Size() {
		if j.Last(slot).State != Succeeded {
			return false
		}
	}
	return true
}

// Span is when a job was submitted, first ran and last ran.
type Span struct{ Submitted, Started, Finished time.Duration }

// Span is not known for a job that never ran.
func (j *Job) Span() (span Span, known bool) {
	for i, a := range j.Attempts {
		if i == 0 {
			span = Span{j.Submitted, a.Start, a.End()}
		}
		span.Started = min(span.Started, a.Start)
		// An edit has attempts from before it was submitted.
		span.Submitted = min(span.Submitted, a.Start)
		span.Finished = max(span.Finished, a.End())
	}
	return span, len(j.Attempts) > 0
}

// Makespan is the time from the first start to the last end, without the pauses in which there was no job.
func Makespan(spans []Span) (total time.Duration) {
	if len(spans) == 0 {
		return 0
	}
	byStart := func(a, b Span) int { return cmp.Compare(a.Started, b.Started) }
	bySubmission := func(a, b Span) int { return cmp.Compare(a.Submitted, b.Submitted) }
	// All the time before reached has been counted, or was a pause.
	reached := slices.MinFunc(spans, byStart).Started
	for _, span := range slices.SortedFunc(slices.Values(spans), bySubmission) {
		total += max(0, span.Finished-max(reached, span.Submitted))
		reached = max(reached, span.Finished)
	}
	return total
}

// Makespan is that of all jobs.
func (r *Record) Makespan() time.Duration {
	var spans []Span
	for _, job := range r.Jobs {
		if span, known := job.Span(); known {
			spans = append(spans, span)
		}
	}
	return Makespan(spans)
}

// HasOutcomes reports whether any task has run.
func (r *Record) HasOutcomes() bool {
	return slices.ContainsFunc(r.Jobs, func(job *Job) bool { return len(job.Attempts) > 0 })
}

// PoolOf returns the name of a node's pool, or "".
func (r *Record) PoolOf(n Node) string {
	pilot, _ := r.Pilot(n.Pilot)
	return pilot.Pool
}

// Pilot finds one by its number.
func (r *Record) Pilot(id int) (Pilot, bool) {
	if i, found := slices.BinarySearchFunc(r.Pilots, id, func(p Pilot, id int) int { return p.ID - id }); found {
		return r.Pilots[i], true
	}
	return Pilot{}, false
}

// PeakNodes returns those that were up together when there were the most CPUs.
func (r *Record) PeakNodes() []Node {
	type change struct {
		when      time.Duration
		milliCPUs int64
	}
	// A node that left as it joined was still up for an instant.
	left := func(n Node) time.Duration { return max(n.Left, n.Joined+1) }
	var changes []change
	for _, n := range r.Nodes {
		changes = append(changes, change{n.Joined, n.Offer.MilliCPUs}, change{left(n), -n.Offer.MilliCPUs})
	}
	slices.SortFunc(changes, func(a, b change) int {
		return cmp.Or(cmp.Compare(a.when, b.when), cmp.Compare(a.milliCPUs, b.milliCPUs))
	})
	var held int64
	var peak change
	for _, c := range changes {
		held += c.milliCPUs
		if held > peak.milliCPUs {
			peak = change{c.when, held}
		}
	}
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n Node) bool {
		return n.Joined > peak.when || left(n) <= peak.when
	})
}
