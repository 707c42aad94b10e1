package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	examplesEach    = 3
	mostIndexRanges = 12
	// signalBase is what a shell adds to a signal's number to make an exit code.
	signalBase = 128
	sigpipe    = 13
)

// A failureSummary is the tasks that have failed in one way.
type failureSummary struct {
	*pb.Failure
	indices []*pb.IndexRange
}

// failures groups the target's failed tasks by how they ended, the most common way first.
func (c *Core) failures(t Target) (failures []*pb.Failure) {
	type way struct {
		outcome  uint8
		exitCode int16
	}
	j := t.job
	summaries := map[way]*failureSummary{}
	for slot, left := t.span.Start, j.tasks[failed]; slot < t.span.End && left > 0; slot++ {
		r := j.ledger.peek(slot)
		if r.phase != phaseFailed || !t.chosen.Contains(slot) {
			continue
		}
		left--
		how := way{r.outcome, r.exitCode}
		if summaries[how] == nil {
			summaries[how] = &failureSummary{Failure: &pb.Failure{Reason: j.reason(r)}}
			failures = append(failures, summaries[how].Failure)
		}
		c.addFailure(summaries[how], j, slot)
	}
	for _, summary := range summaries {
		summary.Indices = spec.FormatArray(summary.indices[:min(len(summary.indices), mostIndexRanges)])
		if len(summary.indices) > mostIndexRanges {
			summary.Indices += ",…"
		}
	}
	slices.SortStableFunc(failures, func(a, b *pb.Failure) int { return cmp.Compare(b.Count, a.Count) })
	return failures[:min(len(failures), mostReasons)]
}

func (c *Core) addFailure(summary *failureSummary, j *job, slot uint32) {
	summary.Count++
	if len(summary.Examples) < examplesEach {
		summary.Examples = append(summary.Examples, &pb.FailedTask{Task: c.task(j, slot)})
	}
	if len(summary.indices) <= mostIndexRanges {
		summary.indices = spec.AppendIndex(summary.indices, j.layout.Index(slot))
	}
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
