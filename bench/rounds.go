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
	serverPeak = "server's peak MB"
	clientPeak = "command's peak MB"
	statusTime = "status p99 ms"
)

// figures are what one run has measured, by name.
type figures map[string]float64

// A contender is one side of a comparison. It checks its own results: a fast wrong run must not count.
type contender struct {
	name string
	run  func() (figures, error)
}

// compare runs each contender once a round, and prints the median and the range of each of its figures. For the
// figures named in withRatio, it also prints the first contender's over each other's, taken within a round.
func (b *bench) compare(title string, withRatio []string, contenders ...contender) error {
	fmt.Printf("%s; the median of %s, and the range\n", title, text.Count(b.rounds, "round"))
	results, err := b.runRounds(contenders)
	if err != nil {
		return err
	}
	for i, c := range contenders {
		for _, name := range slices.Sorted(maps.Keys(results[i][0])) {
			var values, ratios []float64
			for round, result := range results[i] {
				values = append(values, result[name])
				ratios = append(ratios, results[0][round][name]/result[name])
			}
			line := fmt.Sprintf("  %-16s %-24s %s", c.name, name, medianAndRange(values))
			if i > 0 && slices.Contains(withRatio, name) {
				line = fmt.Sprintf("%-80s %s over it: %s", line, contenders[0].name, medianAndRange(ratios))
			}
			fmt.Println(line)
		}
	}
	return nil
}

// runRounds returns the figures by contender, and then by round.
func (b *bench) runRounds(contenders []contender) ([][]figures, error) {
	results := make([][]figures, len(contenders))
	for round := range b.rounds {
		// The order alternates, so that a drift in the machine's speed favours none.
		inOrder := slices.All(contenders)
		if round%2 == 1 {
			inOrder = slices.Backward(contenders)
		}
		for i, c := range inOrder {
			result, err := c.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}

func medianAndRange(values []float64) string {
	return fmt.Sprintf("%s (%s to %s)", rounded(median(values)), rounded(slices.Min(values)), rounded(slices.Max(values)))
}

func rounded(value float64) string {
	if value >= 999.5 {
		return text.Number(int64(value + 0.5))
	}
	return strconv.FormatFloat(value, 'g', 4, 64)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func perSecond(count int, took time.Duration) float64 { return float64(count) / took.Seconds() }

func milliseconds(took time.Duration) float64 { return took.Seconds() * 1000 }

func microsecondsEach(count int, seconds float64) float64 { return seconds * 1e6 / float64(count) }
