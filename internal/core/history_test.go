package core

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestEachSeriesHasTheTrueMeans(t *testing.T) {
	for seed := range uint64(20) {
		random, h := rand.New(rand.NewPCG(seed, 0)), newHistory()
		type use struct{ from, to, milliCPUs int64 }
		var uses []use
		n := &node{joined: 1e18}
		h.advance(n.joined)
		// From seconds to weeks, so that windows slide, jump and coarsen.
		for pace := int64(time.Millisecond) << seed; len(uses) < 3000; {
			h.advance(h.now + random.Int64N(pace))
			u := use{max(n.joined, h.now-random.Int64N(20*pace)), h.now, 1 + random.Int64N(4000)}
			h.use(n, u.milliCPUs, u.from)
			h.use(n, -u.milliCPUs, u.to)
			uses = append(uses, u)
		}
		for _, s := range h.series {
			view := s.view(h.now + 1)
			if len(view.CpusUsed) > s.most || s.whole && view.Start > n.joined {
				t.Fatalf("seed %d: %d steps from %d", seed, len(view.CpusUsed), view.Start)
			}
			for i, got := range view.CpusUsed {
				from := view.Start + int64(i)*view.Step
				to, want := min(from+view.Step, view.End), 0.0
				for _, u := range uses {
					want += float64(u.milliCPUs) / 1000 * float64(max(0, min(to, u.to)-max(from, u.from))) / float64(to-from)
				}
				if math.Abs(got-want) > 1e-3 {
					t.Fatalf("seed %d: step %d of %s has %g CPUs, not %g", seed, i, time.Duration(view.Step), got, want)
				}
			}
		}
	}
}
