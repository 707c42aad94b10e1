package spec

import (
	"encoding/binary"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// Flow says which tasks of a checked job come after which.
type Flow struct {
	*Layout
	earlier []Earlier
	// order has each group after all that it comes after.
	order []int
	// matches has one for each of a group's AfterEach.
	matches map[int][]*Match
}

// NewFlow takes a job that Check has accepted.
func NewFlow(job *pb.JobSpec) *Flow {
	f := &Flow{Layout: NewLayout(job), matches: map[int][]*Match{}}
	f.earlier, _ = Dependencies(job)
	later := make([][]int, len(job.Groups))
	awaited := make([]int, len(job.Groups))
	for number, earlier := range f.earlier {
		for _, other := range slices.Concat(earlier.whole(), earlier.AfterEach) {
			later[other] = append(later[other], number)
			awaited[number]++
		}
		for _, other := range earlier.AfterEach {
			match, _ := MatchItems(job.Groups[number], job.Groups[other])
			f.matches[number] = append(f.matches[number], match)
		}
		if awaited[number] == 0 {
			f.order = append(f.order, number)
		}
	}
	for i := 0; i < len(f.order); i++ {
		for _, number := range later[f.order[i]] {
			awaited[number]--
			if awaited[number] == 0 {
				f.order = append(f.order, number)
			}
		}
	}
	return f
}

// A Consequence is some tasks of a group, which come after tasks of the group that has the number Earlier.
type Consequence struct {
	Slots   ranges.Set
	Earlier int
}

// Consequences returns the other tasks that come after some, directly or not.
func (f *Flow) Consequences(slots ranges.Set) (all []Consequence) {
	reached := make([]ranges.Set, len(f.earlier))
	for _, number := range f.order {
		span := f.Span(number)
		reached[number] = slots.Within(span)
		add := func(later ranges.Set, earlier int) {
			later.RemoveAll(reached[number])
			if len(later) > 0 {
				reached[number].AddAll(later)
				all = append(all, Consequence{later, earlier})
			}
		}
		for i, other := range f.earlier[number].AfterEach {
			add(f.matches[number][i].After(reached[other], f.Span(other).Start, span.Start), other)
		}
		for _, other := range f.earlier[number].whole() {
			if len(reached[other]) > 0 {
				add(ranges.Set{span}, other)
			}
		}
	}
	return all
}

// Later is all of the Consequences.
func (f *Flow) Later(slots ranges.Set) (later ranges.Set) {
	for _, consequence := range f.Consequences(slots) {
		later.AddAll(consequence.Slots)
	}
	return later
}

// Before returns, for each task, a sum of the prints of those that it comes directly after. It changes when one of them
// changes, comes or goes, and not when they are reordered.
func (f *Flow) Before(prints []Print) []uint64 {
	own := func(slot uint32) uint64 { return binary.LittleEndian.Uint64(prints[slot][:]) }
	sums := make([]uint64, len(f.earlier))
	before := make([]uint64, len(prints))
	for _, number := range f.order {
		span := f.Span(number)
		var whole uint64
		for _, other := range f.earlier[number].whole() {
			whole += sums[other]
		}
		for slot := span.Start; slot < span.End; slot++ {
			sums[number] += own(slot)
			before[slot] = whole
		}
		for i, other := range f.earlier[number].AfterEach {
			start := f.Span(other).Start
			f.matches[number][i].AddSums(before[span.Start:span.End], func(task uint32) uint64 { return own(start + task) })
		}
	}
	return before
}
