package ranges

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var set Set
	model := map[uint32]bool{}
	for step := range 5000 {
		start := random.Uint32N(60)
		span, adding, present := Span{start, start + random.Uint32N(8)}, random.IntN(2) == 0, 0
		within := set.Within(span).Len()
		for n := span.Start; n < span.End; n++ {
			if model[n] != set.Contains(n) {
				t.Fatalf("step %d: Contains(%d) is wrong in %v", step, n, set)
			}
			if model[n] {
				present++
			}
			if delete(model, n); adding {
				model[n] = true
			}
		}
		if adding {
			set.Add(span)
		} else if removed := set.Remove(span); removed != present {
			t.Fatalf("step %d: removed %d, want %d", step, removed, present)
		}
		want := slices.Sorted(maps.Keys(model))
		if !slices.Equal(slices.Collect(set.All()), want) || within != present ||
			!slices.Equal(slices.Collect(set.First(3).All()), want[:min(3, len(want))]) {
			t.Fatalf("step %d: got %v, want %v", step, set, want)
		}
		for i := 1; i < len(set); i++ {
			if set[i-1].End >= set[i].Start {
				t.Fatalf("step %d: spans touch in %v", step, set)
			}
		}
	}
}
