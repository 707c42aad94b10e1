package core

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	examplesEach    = 3
	mostIndexRanges = 12
)

type failureGroup struct {
	failure *pb.Failure
	indices []*pb.IndexRange
	cut     bool
}

// failures groups the target's failed tasks by how they ended, the most common way first.
func (c *Core) failures(t Target) []*pb.Failure {
	type way struct {
		outcome  uint8
		exitCode int16
	}
	j, groups := t.job, map[way]*failureGroup{}
	var failures []*pb.Failure
	for slot, left := t.span.Start, j.tasks[failed]; slot < t.span.End && left > 0; slot++ {
		r := j.ledger.peek(slot)
		if !r.is(failed) {
			continue
		}
		left--
		g := groups[way{r.outcome, r.exitCode}]
		if g == nil {
			g = &failureGroup{failure: &pb.Failure{Reason: j.reason(r)}}
			groups[way{r.outcome, r.exitCode}], failures = g, append(failures, g.failure)
		}
		if g.failure.Count++; len(g.failure.Examples) < examplesEach {
			g.failure.Examples = append(g.failure.Examples, &pb.FailedTask{Task: c.task(j, slot)})
		}
		if !g.cut {
			g.indices = spec.AppendIndex(g.indices, j.layout.Index(slot))
			g.cut = len(g.indices) > mostIndexRanges
		}
	}
	for _, g := range groups {
		if g.failure.Indices = spec.FormatArray(g.indices[:min(len(g.indices), mostIndexRanges)]); g.cut {
			g.failure.Indices += ",…"
		}
	}
	slices.SortStableFunc(failures, func(a, b *pb.Failure) int { return cmp.Compare(b.Count, a.Count) })
	return failures[:min(len(failures), mostReasons)]
}
