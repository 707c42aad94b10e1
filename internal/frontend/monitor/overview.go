package monitor

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const overviewJobs, overviewFailures = 8, 3

// A chart is drawn by the page's script. Times are in milliseconds.
type chart struct {
	Title string `json:"title"`
	Unit  string `json:"unit"`
	// Times has that of each value, unless they come in steps.
	Times []int64 `json:"times,omitempty"`
	Start int64   `json:"start"`
	Step  int64   `json:"step"`
	End   int64   `json:"end"`
	// Top, if set, is the least that the axis reaches.
	Top   float64 `json:"top"`
	Lines []line  `json:"lines"`
}

type line struct {
	Name   string    `json:"name"`
	Colour string    `json:"colour"`
	Values []float64 `json:"values"`
}

func milliseconds(nanoseconds int64) int64 { return nanoseconds / int64(time.Millisecond) }

func historyCharts(s *pb.Series) []chart {
	level := func(name, colour string, values []float64) line {
		l := line{name, colour, make([]float64, len(values))}
		for i, value := range values {
			l.Values[i] = rounded(value)
		}
		return l
	}
	// Each step is taken with the one before, since the last may be too short to tell a rate.
	rate := func(name string, counts []float64) line {
		rates := make([]float64, len(counts))
		for i := range counts {
			from := max(0, i-1)
			length := min(s.End, s.Start+int64(i+1)*s.Step) - s.Start - int64(from)*s.Step
			rates[i] = (counts[i] + counts[from]*float64(i-from)) / time.Duration(max(length, s.Step)).Seconds()
		}
		return level(name, strings.ToLower(name), rates)
	}
	of := func(title, unit string, lines ...line) chart {
		return chart{Title: title, Unit: unit, Start: milliseconds(s.Start), Step: milliseconds(s.Step), End: milliseconds(s.End), Lines: lines}
	}
	return []chart{
		of("Cores", "", level("Held", "held", s.CpusHeld), level("In use", "running", s.CpusUsed)),
		of("Tasks a second", "", rate("Succeeded", s.Succeeded), rate("Failed", s.Failed)),
		of("Queue", "", level("Waiting", "queued", s.Waiting)),
	}
}

// thinned joins steps until there are few enough to read as a curve.
func thinned(s *pb.Series) *pb.Series {
	const mostSteps = 120
	n := (len(s.Succeeded) + mostSteps - 1) / mostSteps
	if n <= 1 {
		return s
	}
	// Steps are joined at fixed times, or the curve would shiver as the window moves.
	skipped := int((int64(n) - s.Start/s.Step%int64(n)) % int64(n))
	join := func(values []float64, mean bool) (joined []float64) {
		for some := range slices.Chunk(values[skipped:], n) {
			sum := 0.0
			for _, value := range some {
				sum += value
			}
			if mean {
				sum /= float64(len(some))
			}
			joined = append(joined, sum)
		}
		return joined
	}
	return &pb.Series{
		Start: s.Start + int64(skipped)*s.Step, Step: s.Step * int64(n), End: s.End, Succeeded: join(s.Succeeded, false), Failed: join(s.Failed, false),
		CpusHeld: join(s.CpusHeld, true), CpusUsed: join(s.CpusUsed, true), Waiting: join(s.Waiting, true),
	}
}

type overview struct {
	Unfinished int64
	Rate       float64
	Left       time.Duration
	// Used is the CPUs in use over the last seconds, since short tasks are over before the server hears of them.
	Used float64
	// Ends is when the last node does, if all have a limit. Short is set if that is before the work is done.
	Ends  *time.Time
	Short bool
	// Efficiency is the share of the core time held that was used, in the period shown.
	Efficiency string
	Periods    []choice
	Charts     []chart
	Jobs       []view.Job
	Failures   []view.Explanation
}

func (m *monitor) overview(p *page) (any, error) {
	o := overview{Unfinished: p.Tasks.Waiting + p.Tasks.Running, Used: p.CPUsInUse()}
	o.Rate, o.Left = p.Outlook()
	series, periods := p.History.Series, []string{"10m", "6h", "all"}
	usual := "all"
	if time.Duration(series[2].End-series[2].Start) > 24*time.Hour && p.Running {
		usual = "6h"
	}
	period := slices.Index(periods, p.Query("period"))
	if period < 0 {
		period = slices.Index(periods, usual)
	}
	o.Periods = p.choices("period", periods[period], "10 minutes", "10m", "6 hours", "6h", "All", "all")
	shown := series[period]
	// The whole life has finer steps while it is short.
	if series[2].Start >= shown.Start {
		shown = series[2]
	}
	o.Charts = historyCharts(thinned(shown))
	var held, used float64
	for i := range shown.CpusHeld {
		held, used = held+shown.CpusHeld[i], used+shown.CpusUsed[i]
	}
	if held > 0 {
		o.Efficiency = percent(fraction(used, held))
	}
	return &o, errors.Join(m.addEnd(p, &o), m.addJobs(&o))
}

func (m *monitor) addEnd(p *page, o *overview) error {
	list, err := m.feed.Workers(1, false)
	var last int64
	for _, w := range list.GetWorkers() {
		if last = max(last, w.Node.Ends); w.Node.Ends == 0 {
			return nil
		}
	}
	if last != 0 && p.Running {
		o.Ends = new(time.Unix(0, last))
		o.Short = p.Pools == 0 && p.Now.Add(o.Left).After(*o.Ends)
	}
	return err
}

func started(job view.Job) int64 { return job.Succeeded + job.Failed + job.Running }

// addJobs takes running jobs first, and then the newest.
func (m *monitor) addJobs(o *overview) error {
	jobs, err := m.feed.Jobs()
	for _, wanted := range []func(view.State) bool{
		func(s view.State) bool { return s == view.Running }, func(s view.State) bool { return s == view.Waiting }, view.State.Finished,
	} {
		for i := len(jobs) - 1; i >= 0 && len(o.Jobs) < overviewJobs; i-- {
			if wanted(jobs[i].State) {
				o.Jobs = append(o.Jobs, jobs[i])
			}
		}
	}
	for i := len(jobs) - 1; i >= 0 && len(o.Failures) < overviewFailures; i-- {
		if jobs[i].Failed > 0 {
			why, errWhy := m.feed.Why(strconv.Itoa(jobs[i].ID), started(jobs[i]))
			o.Failures, err = append(o.Failures, why), cmp.Or(err, errWhy)
		}
	}
	return err
}
