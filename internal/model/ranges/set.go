// Package ranges keeps sets of slots as spans, so that an array of millions of tasks is a few bytes.
package ranges

import (
	"iter"
	"slices"
	"sort"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Span is the numbers from Start up to, but not including, End.
type Span struct{ Start, End uint32 }

// One is the span of just n.
func One(n uint32) Span { return Span{n, n + 1} }

// Len is how many numbers the span holds.
func (s Span) Len() int { return int(s.End) - int(s.Start) }

// Set is ascending spans that neither overlap nor touch. The zero value is empty.
type Set []Span

// firstEndingAfter returns the position of the first span that holds n or lies above it.
func (s Set) firstEndingAfter(n uint32) int {
	return sort.Search(len(s), func(i int) bool { return s[i].End > n })
}

// Add puts a span in the set.
func (s *Set) Add(span Span) {
	if span.Len() <= 0 {
		return
	}
	set := *s
	from := set.firstEndingAfter(span.Start)
	if from > 0 && set[from-1].End == span.Start {
		from--
	}
	// The spans in set[from:to] overlap or touch the new one, and are merged into it.
	to := from
	for ; to < len(set) && set[to].Start <= span.End; to++ {
		span = Span{min(span.Start, set[to].Start), max(span.End, set[to].End)}
	}
	*s = slices.Replace(set, from, to, span)
}

// Remove takes a span out of the set, and returns how many numbers went.
func (s *Set) Remove(span Span) int {
	if span.Len() <= 0 {
		return 0
	}
	set := *s
	// Tasks mostly leave a set from its front.
	if len(set) > 0 && set[0].Start == span.Start && set[0].End > span.End {
		set[0].Start = span.End
		return span.Len()
	}
	from := set.firstEndingAfter(span.Start)
	// The spans in set[from:to] overlap the one to remove. Only the outer ends of the first and the last are kept.
	to := from
	removed := 0
	kept := make([]Span, 0, 2)
	for ; to < len(set) && set[to].Start < span.End; to++ {
		removed += overlap(set[to], span).Len()
		if set[to].Start < span.Start {
			kept = append(kept, Span{set[to].Start, span.Start})
		}
		if set[to].End > span.End {
			kept = append(kept, Span{span.End, set[to].End})
		}
	}
	if from == 0 && len(kept) == 0 {
		// This moves nothing.
		*s = set[to:]
	} else {
		*s = slices.Replace(set, from, to, kept...)
	}
	return removed
}

func overlap(a, b Span) Span { return Span{max(a.Start, b.Start), min(a.End, b.End)} }

// Contains reports whether n is in the set.
func (s Set) Contains(n uint32) bool {
	i := s.firstEndingAfter(n)
	return i < len(s) && s[i].Start <= n
}

// Within returns the part of the set that lies in span.
func (s Set) Within(span Span) Set {
	var part Set
	for i := s.firstEndingAfter(span.Start); i < len(s) && s[i].Start < span.End; i++ {
		part.Add(overlap(s[i], span))
	}
	return part
}

// First returns the n lowest numbers.
func (s Set) First(n int) Set {
	var part Set
	for _, span := range s {
		if n <= 0 {
			break
		}
		take := min(n, span.Len())
		part = append(part, Span{span.Start, span.Start + uint32(take)})
		n -= take
	}
	return part
}

// Len is how many numbers the set holds.
func (s Set) Len() int {
	total := 0
	for _, span := range s {
		total += span.Len()
	}
	return total
}

// All yields the numbers in ascending order.
func (s Set) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for _, span := range s {
			for n := span.Start; n < span.End; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}

// Of returns the set as slots of a job.
func (s Set) Of(job uint32) *pb.Slots {
	slots := &pb.Slots{Job: job, Spans: make([]*pb.SlotSpan, len(s))}
	for i, span := range s {
		slots.Spans[i] = &pb.SlotSpan{Start: span.Start, End: span.End}
	}
	return slots
}

// From reads the spans of slots.
func From(slots *pb.Slots) Set {
	var set Set
	for _, span := range slots.GetSpans() {
		set.Add(Span{span.GetStart(), span.GetEnd()})
	}
	return set
}

// manySpans is from how many on it pays to write a set anew, and not to move its tail for each.
const manySpans = 256

// AddAll adds another set.
func (s *Set) AddAll(other Set) {
	if len(other) >= manySpans && s.firstEndingAfter(other[0].Start) < len(*s) {
		*s = union(*s, other)
		return
	}
	for _, span := range other {
		s.Add(span)
	}
}

func union(a, b Set) (both Set) {
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].Start < a[0].Start {
			a, b = b, a
		}
		both.Add(a[0])
		a = a[1:]
	}
	return both
}

func difference(a, b Set) (rest Set) {
	for _, span := range a {
		for _, gap := range b.Within(span) {
			rest.Add(Span{span.Start, gap.Start})
			span.Start = gap.End
		}
		rest.Add(span)
	}
	return rest
}

// RemoveAll removes another set, and returns how many numbers went.
func (s *Set) RemoveAll(other Set) (removed int) {
	if len(other) >= manySpans {
		before := s.Len()
		*s = difference(*s, other)
		return before - s.Len()
	}
	for _, span := range other {
		removed += s.Remove(span)
	}
	return removed
}

// Shifted returns a copy with the same added to all numbers. That wraps around, so it can also take away.
func (s Set) Shifted(by uint32) Set {
	moved := make(Set, len(s))
	for i, span := range s {
		moved[i] = Span{span.Start + by, span.End + by}
	}
	return moved
}

// Common returns the numbers that are in both sets.
func (s Set) Common(other Set) (common Set) {
	for _, span := range other {
		common = append(common, s.Within(span)...)
	}
	return common
}
