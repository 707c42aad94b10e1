package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
)

// Charts are drawn in a box of 1000 by 100, which the page stretches. Its width is divided into columns.
const columns = 250

// A tick is a mark on the axis of time.
type tick struct {
	// At is a percentage of the width.
	At    float64
	Label string
}

// tickSteps are the round times that may lie between two ticks.
var tickSteps = slices.Concat(
	multiples(time.Millisecond, 1, 2, 5, 10, 20, 50, 100, 200, 500),
	multiples(time.Second, 1, 2, 5, 10, 30),
	multiples(time.Minute, 1, 2, 5, 10, 30),
	multiples(time.Hour, 1, 2, 6, 12, 24))

func multiples(unit time.Duration, counts ...time.Duration) (times []time.Duration) {
	for _, count := range counts {
		times = append(times, count*unit)
	}
	return times
}

func ticks(p period) (list []tick) {
	const mostTicks = 7
	var step time.Duration
	for _, step = range tickSteps {
		if p.length() <= mostTicks*step {
			break
		}
	}
	for p.length() > mostTicks*step {
		step *= 2
	}
	// A tick at the very end would have no room for its label.
	for t := time.Duration(0); float64(t) < 0.96*float64(p.length()); t += step {
		list = append(list, tick{100 * p.at(p.start+t), units.FormatTime(t)})
	}
	return list
}

// A series has a mean for each column.
type series [columns]float64

// add raises the series by a level from start to end. A column that is only partly covered gets its share.
func (s *series) add(p period, start, end time.Duration, level float64) {
	from := max(0, p.at(start)*columns)
	to := min(columns, p.at(end)*columns)
	for column := int(from); column < columns && float64(column) < to; column++ {
		s[column] += level * (min(to, float64(column+1)) - max(from, float64(column)))
	}
}

// area is the SVG path of what lies under the series, where top is the level of the full height.
func (s *series) area(top float64) string {
	var path strings.Builder
	path.WriteString("M0 100")
	for column, level := range s {
		_, _ = fmt.Fprintf(&path, "V%.1fH%d", 100-100*level/top, (column+1)*1000/columns)
	}
	return path.String() + "V100Z"
}

// load is the chart of cores or GPUs held and booked. Used is the CPU time, and so only for the chart of cores.
type load struct {
	Top                float64
	Held, Booked, Used string
}

func loadOf(r *record.Record, p period, u unit) load {
	var held, booked, used series
	for _, hold := range r.Holds() {
		held.add(p, hold.From, hold.Until, u.in(hold.Amount))
	}
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			booked.add(p, a.Start, a.End(), u.of(a))
			used.add(p, a.Start, a.End(), u(units.ToMilli(float64(a.CPUTime)/float64(max(1, a.Duration))), 0))
		}
	}
	top := cmp.Or(slices.Max(slices.Concat(held[:], booked[:], used[:])), 1)
	return load{top, held.area(top), booked.area(top), used.area(top)}
}
