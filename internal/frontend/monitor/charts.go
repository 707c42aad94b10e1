package monitor

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A chart is drawn by static/chart.js. Times are in milliseconds.
type chart struct {
	Title string `json:"title"`
	Unit  string `json:"unit"`
	// Times has the time of each value. It is nil if they come in even steps from Start.
	Times []int64 `json:"times,omitempty"`
	Start int64   `json:"start"`
	Step  int64   `json:"step"`
	End   int64   `json:"end"`
	// Top, if set, is the least that the axis reaches.
	Top   float64 `json:"top"`
	Lines []line  `json:"lines"`
}

type line struct {
	Name string `json:"name"`
	// Colour is a CSS class.
	Colour string    `json:"colour"`
	Values []float64 `json:"values"`
}

func milliseconds(nanoseconds int64) int64 { return nanoseconds / int64(time.Millisecond) }

func newLine(name, colour string, values []float64) line {
	l := line{Name: name, Colour: colour, Values: make([]float64, len(values))}
	for i, value := range values {
		l.Values[i] = rounded(value)
	}
	return l
}

// historyCharts are those of the overview.
func historyCharts(s *pb.Series) []chart {
	newChart := func(title string, lines ...line) chart {
		return chart{
			Title: title,
			Start: milliseconds(s.Start),
			Step:  milliseconds(s.Step),
			End:   milliseconds(s.End),
			Lines: lines,
		}
	}
	return []chart{
		newChart("Cores", newLine("Held", "held", s.CpusHeld), newLine("In use", "running", s.CpusUsed)),
		newChart("Tasks a second",
			newLine("Succeeded", "succeeded", rates(s, s.Succeeded)), newLine("Failed", "failed", rates(s, s.Failed))),
		newChart("Queue", newLine("Waiting", "queued", s.Waiting)),
	}
}

// rates turns the counts of a series into counts a second. Each step is taken with the one before, since the last may
// be too short to tell a rate.
func rates(s *pb.Series, counts []float64) []float64 {
	perSecond := make([]float64, len(counts))
	for i := range counts {
		first := max(0, i-1)
		start := s.Start + int64(first)*s.Step
		end := min(s.End, s.Start+int64(i+1)*s.Step)
		length := time.Duration(max(end-start, s.Step))
		perSecond[i] = sum(counts[first:i+1]) / length.Seconds()
	}
	return perSecond
}

// downsample joins steps until there are few enough to read as a curve.
func downsample(s *pb.Series) *pb.Series {
	const mostSteps = 120
	factor := int64(len(s.Succeeded)+mostSteps-1) / mostSteps
	if factor <= 1 {
		return s
	}
	// Steps are joined at fixed times, or the curve would shiver as the window moves. So the first few may be skipped.
	firstStep := s.Start / s.Step
	skipped := (factor - firstStep%factor) % factor
	join := func(values []float64, combine func([]float64) float64) (joined []float64) {
		for chunk := range slices.Chunk(values[skipped:], int(factor)) {
			joined = append(joined, combine(chunk))
		}
		return joined
	}
	return &pb.Series{
		Start:     s.Start + skipped*s.Step,
		Step:      s.Step * factor,
		End:       s.End,
		Succeeded: join(s.Succeeded, sum),
		Failed:    join(s.Failed, sum),
		CpusHeld:  join(s.CpusHeld, mean),
		CpusUsed:  join(s.CpusUsed, mean),
		Waiting:   join(s.Waiting, mean),
	}
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func mean(values []float64) float64 { return sum(values) / float64(len(values)) }

// gaugeCharts are those of a worker's page. Each spans at least a minute.
func gaugeCharts(readings []*pb.Gauges) []chart {
	if len(readings) == 0 {
		return nil
	}
	var times []int64
	for _, g := range readings {
		times = append(times, milliseconds(g.Time))
	}
	end := times[len(times)-1]
	start := min(times[0], end-time.Minute.Milliseconds())
	var charts []chart
	add := func(title, unit string, top float64, read func(*pb.Gauges) float64) {
		var values []float64
		for _, g := range readings {
			values = append(values, read(g))
		}
		lines := []line{newLine(title, "running", values)}
		charts = append(charts, chart{Title: title, Unit: unit, Times: times, Start: start, End: end, Top: top, Lines: lines})
	}
	gib := func(mib uint32) float64 { return float64(mib) / 1024 }
	last := readings[len(readings)-1]
	add("CPU", "%", 100, func(g *pb.Gauges) float64 { return 100 * float64(g.CpuBusy) })
	add("Memory", " GiB", gib(last.MemoryMib), func(g *pb.Gauges) float64 { return gib(g.MemoryUsedMib) })
	add("Load", "", float64(last.Cpus), func(g *pb.Gauges) float64 { return float64(g.Load) })
	if slices.ContainsFunc(readings, hasGPU) {
		add("GPU", "%", 100, func(g *pb.Gauges) float64 { return 100 * float64(g.GpuBusy) })
		add("GPU memory", " GiB", gib(last.GpuMemoryMib), func(g *pb.Gauges) float64 { return gib(g.GpuMemoryUsedMib) })
	}
	return charts
}
