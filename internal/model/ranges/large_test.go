package ranges

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLargeSetsAreCombinedAsSpanBySpan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	scattered := func() (set Set) {
		for range 4 * manySpans {
			start := random.Uint32N(20 * manySpans)
			set.Add(Span{start, start + 1 + random.Uint32N(4)})
		}
		return set
	}
	a, b := scattered(), scattered()
	sum, rest, removed := slices.Clone(a), slices.Clone(a), 0
	for _, span := range b {
		sum.Add(span)
		removed += rest.Remove(span)
	}
	added := slices.Clone(a)
	added.AddAll(b)
	if len(b) < manySpans || !slices.Equal(added, sum) {
		t.Errorf("adding %d spans gave %d, not %d", len(b), len(added), len(sum))
	}
	if got := a.RemoveAll(b); got != removed || !slices.Equal(a, rest) {
		t.Errorf("%d went and %d spans are left, not %d and %d", got, len(a), removed, len(rest))
	}
}
