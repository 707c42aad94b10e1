package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// Each way of failing has its first firstExamples as examples, and a share of mostExamples from all over the job.
	firstExamples   = 50
	mostExamples    = 1000
	mostIndexRanges = 12
	// signalBase is what a shell adds to a signal's number to make an exit code.
	signalBase = 128
	sigpipe    = 13
)

// An IndexList is for people to read, and is cut short if it gets long.
type IndexList struct {
	// HasMore is set if some are left out.
	HasMore bool
	ranges  []*pb.IndexRange
}

// Add takes indices in ascending order.
func (l *IndexList) Add(index int64) {
	if len(l.ranges) <= mostIndexRanges {
		l.ranges = spec.AppendIndex(l.ranges, index)
	}
}

func (l *IndexList) String() string {
	shown := spec.FormatArray(l.ranges[:min(len(l.ranges), mostIndexRanges)])
	if l.HasMore || len(l.ranges) > mostIndexRanges {
		shown += ",…"
	}
	return shown
}

// A failureSummary is the tasks that have failed in one way.
type failureSummary struct {
	count    int64
	indices  IndexList
	examples []uint32
}

// failures groups the target's failed tasks by how they ended, the most common way first. Each group has many examples,
// so that the caller can compare what they have written.
func (c *Core) failures(t Target) (failures []*pb.Failure) {
	type way struct {
		outcome  uint8
		exitCode int16
	}
	j := t.job
	var summaries []*failureSummary
	byWay := map[way]*failureSummary{}
	most := min(j.tasks[failed], int64(t.span.Len()))
	stride := (most + mostExamples - 1) / mostExamples
	for slot, left := t.span.Start, most; slot < t.span.End && left > 0; slot++ {
		r := j.ledger.peek(slot)
		if r.phase != phaseFailed || !t.chosen.Contains(slot) {
			continue
		}
		left--
		how := way{r.outcome, r.exitCode}
		summary := byWay[how]
		if summary == nil {
			summary = &failureSummary{}
			byWay[how] = summary
			summaries = append(summaries, summary)
		}
		summary.count++
		summary.indices.Add(j.layout.Index(slot))
		if summary.count <= firstExamples || summary.count%stride == 0 {
			summary.examples = append(summary.examples, slot)
		}
	}
	slices.SortStableFunc(summaries, func(a, b *failureSummary) int { return cmp.Compare(b.count, a.count) })
	for _, summary := range summaries[:min(len(summaries), mostReasons)] {
		failures = append(failures, c.describeFailure(j, summary))
	}
	return failures
}

func (c *Core) describeFailure(j *job, summary *failureSummary) *pb.Failure {
	reason := j.reason(j.ledger.peek(summary.examples[0]))
	failure := &pb.Failure{Reason: reason, Count: summary.count, Indices: summary.indices.String()}
	for _, slot := range summary.examples {
		failure.Examples = append(failure.Examples, &pb.FailedTask{Task: c.task(j, slot)})
	}
	return failure
}

// reason says how an attempt ended, in words that are the same for all that ended alike.
func (j *job) reason(r record) string {
	detail := j.ledger.detail(r)
	switch r.ending() {
	case pb.Outcome_OUTCOME_EXITED:
		if r.exitCode == 0 {
			return detail
		}
		return fmt.Sprintf("exit code %d", r.exitCode) + explainExit(r.exitCode)
	case pb.Outcome_OUTCOME_SIGNALED:
		return fmt.Sprintf("killed by signal %d (%s)", r.exitCode-signalBase, detail) + explainExit(r.exitCode)
	case pb.Outcome_OUTCOME_OUTLASTED:
		return fmt.Sprintf("outlasted %d whole pilots, the last of %s: ask for pilots with a longer --time, "+
			"or have it save its progress and add --signal", maxOverruns, detail)
	case pb.Outcome_OUTCOME_NOT_WRITTEN:
		return "its output could not be written: " + detail
	case pb.Outcome_OUTCOME_NOT_CREATED:
		return "exited with 0, but " + detail
	case pb.Outcome_OUTCOME_NOT_STARTED:
		return "could not start: " + detail
	case pb.Outcome_OUTCOME_NOT_STAGED:
		return "could not stage out " + detail
	case pb.Outcome_OUTCOME_TIMED_OUT:
		return "timed out: over its time limit of " + detail
	case pb.Outcome_OUTCOME_OUT_OF_MEMORY:
		return "out of memory: limit " + detail
	case pb.Outcome_OUTCOME_CANCELLED:
		return "cancelled"
	case pb.Outcome_OUTCOME_EVICTED:
		if r.phase != phaseFailed {
			return "evicted: " + detail
		}
	}
	return "lost with its node: " + detail
}

func explainExit(code int16) string {
	if code != signalBase+sigpipe {
		return ""
	}
	return ": SIGPIPE ended a program whose reader had stopped, as in `cmd | head`; " +
		"if that is meant, start the script with `set +o pipefail`"
}
