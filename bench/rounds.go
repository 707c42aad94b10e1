package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Names of figures that several measures have.
const (
	rate       = "tasks/s"
	elapsed    = "ms"
	serverCost = "server µs/task"
	statusTime = "status p99 ms"
)

type figures map[string]float64

// A contender checks its own results: a fast wrong run must not count.
type contender struct {
	name string
	run  func() (figures, error)
}

// compare runs each contender once a round. It prints the medians and ranges of their figures, and for those in
// compared, of the first one's over each other's within a round.
func (b *bench) compare(title string, compared []string, contenders ...contender) error {
	fmt.Printf("%s; the median of %s, and the range\n", title, text.Count(b.rounds, "round"))
	results := make([][]figures, len(contenders))
	for round := range b.rounds {
		for turn := range contenders {
			// The order alternates, so that a drift in the machine's speed favours none.
			if round%2 == 1 {
				turn = len(contenders) - 1 - turn
			}
			result, err := contenders[turn].run()
			if err != nil {
				return fmt.Errorf("%s: %w", contenders[turn].name, err)
			}
			results[turn] = append(results[turn], result)
		}
	}
	for i, c := range contenders {
		for _, name := range slices.Sorted(maps.Keys(results[i][0])) {
			var values, ratios []float64
			for round, result := range results[i] {
				values, ratios = append(values, result[name]), append(ratios, results[0][round][name]/result[name])
			}
			line := fmt.Sprintf("  %-16s %-24s %s", c.name, name, spread(values))
			if i > 0 && slices.Contains(compared, name) {
				line = fmt.Sprintf("%-80s %s over it: %s", line, contenders[0].name, spread(ratios))
			}
			fmt.Println(line)
		}
	}
	return nil
}

func spread(values []float64) string {
	return fmt.Sprintf("%s (%s to %s)", rounded(median(values)), rounded(slices.Min(values)), rounded(slices.Max(values)))
}

func rounded(value float64) string {
	if value >= 999.5 {
		return text.Number(int64(value + 0.5))
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func perSecond(count int, took time.Duration) float64 { return float64(count) / took.Seconds() }

func milliseconds(took time.Duration) float64 { return took.Seconds() * 1000 }

func microsecondsEach(count int, seconds float64) float64 { return seconds * 1e6 / float64(count) }
