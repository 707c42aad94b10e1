package ranges

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "100")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

const highestStart, longestSpan = 59, 7

func drawSpan(t *rapid.T) Span {
	start := rapid.Uint32Range(0, highestStart).Draw(t, "start")
	return Span{start, start + rapid.Uint32Range(0, longestSpan).Draw(t, "length")}
}

// A modelledSet is a Set beside a map that has had the same changes.
type modelledSet struct {
	set   Set
	model map[uint32]bool
}

func (m *modelledSet) countIn(span Span) (count int) {
	for n := span.Start; n < span.End; n++ {
		if m.model[n] {
			count++
		}
	}
	return count
}

func (m *modelledSet) Add(t *rapid.T) {
	span := drawSpan(t)
	m.set.Add(span)
	for n := span.Start; n < span.End; n++ {
		m.model[n] = true
	}
}

func (m *modelledSet) Remove(t *rapid.T) {
	span := drawSpan(t)
	if got, want := m.set.Remove(span), m.countIn(span); got != want {
		t.Fatalf("removed %d, want %d", got, want)
	}
	for n := span.Start; n < span.End; n++ {
		delete(m.model, n)
	}
}

func (m *modelledSet) Within(t *rapid.T) {
	span := drawSpan(t)
	if got, want := m.set.Within(span), m.countIn(span); got.Len() != want {
		t.Fatalf("got %v, want %d numbers", got, want)
	}
}

// Check runs after each step.
func (m *modelledSet) Check(t *rapid.T) {
	want := slices.Sorted(maps.Keys(m.model))
	if !slices.Equal(slices.Collect(m.set.All()), want) {
		t.Fatalf("got %v, want %v", m.set, want)
	}
	if first := m.set.First(3); !slices.Equal(slices.Collect(first.All()), want[:min(3, len(want))]) {
		t.Fatalf("%v are not the first of %v", first, m.set)
	}
	for n := range uint32(highestStart + longestSpan + 1) {
		if m.set.Contains(n) != m.model[n] {
			t.Fatalf("Contains(%d) is wrong in %v", n, m.set)
		}
	}
	for i := 1; i < len(m.set); i++ {
		if m.set[i-1].End >= m.set[i].Start {
			t.Fatalf("spans touch in %v", m.set)
		}
	}
}

func TestSetAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		t.Repeat(rapid.StateMachineActions(&modelledSet{model: map[uint32]bool{}}))
	})
}
