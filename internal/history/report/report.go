// Package report writes a record as one HTML page, with no scripts and nothing to fetch.
package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
)

var (
	//go:embed report.html
	source string
	//go:embed report.css
	style string

	page = template.Must(template.New("report").Funcs(template.FuncMap{
		"span":    units.FormatTime,
		"figure":  figure,
		"hours":   text.Hours,
		"share":   text.PercentOfWhole,
		"count":   text.Count[int],
		"tasks":   text.Number[int64],
		"percent": text.Percent,
		"number":  text.Number[int],
	}).Parse(source))
)

func figure(x float64) string {
	if x > 0 && x < 0.001 {
		return "<0.001"
	}
	return text.Figure(x)
}

// period is from a record's first event to its last.
type period struct{ start, end time.Duration }

// periodOf is never empty, so that its length can be divided by.
func periodOf(r *record.Record) period {
	var times []time.Duration
	end := r.End()
	for _, pilot := range r.Pilots {
		times = append(times, pilot.Submitted, pilot.Ended)
		if pilot.Ended == record.Never {
			times = append(times, end)
		}
	}
	for _, n := range r.Nodes {
		times = append(times, n.Joined, n.Left)
	}
	for _, job := range r.Jobs {
		times = append(times, job.Submitted)
		if span, ran := job.Span(); ran {
			times = append(times, span.Started, span.Finished)
		}
	}
	times = slices.DeleteFunc(times, func(t time.Duration) bool { return t == record.Never })
	if len(times) == 0 {
		return period{0, 1}
	}
	start := slices.Min(times)
	return period{start, max(slices.Max(times), start+1)}
}

func (p period) length() time.Duration { return p.end - p.start }

// at is how far through the period a time is, from 0 to 1.
func (p period) at(t time.Duration) float64 { return float64(t-p.start) / float64(p.length()) }

// content is what report.html shows.
type content struct {
	Title                    string
	Style                    template.CSS
	Began                    time.Time
	Length, Makespan         time.Duration
	Nodes, Pilots, Forgotten int
	Total                    tally
	Jobs                     []tally
	MoreJobs                 int
	Cores, GPUs              hours
	Ticks                    []tick
	Load, GPULoad            load
	Lanes                    []*lane
	Breakdowns               []breakdown
	Usage                    []usage
	MoreUsage                int
}

// Write writes the page.
func Write(out io.Writer, title string, r *record.Record) error {
	p := periodOf(r)
	c := content{
		Title:     text.Valid(title),
		Style:     template.CSS(style),
		Began:     r.Began.Add(p.start),
		Length:    p.length(),
		Makespan:  r.Makespan(),
		Nodes:     len(r.Nodes),
		Pilots:    len(r.Pilots),
		Forgotten: r.Forgotten,
		Cores:     hoursOf(r, cores),
		GPUs:      hoursOf(r, gpus),
		Ticks:     ticks(p),
		Load:      loadOf(r, p, cores),
		GPULoad:   loadOf(r, p, gpus),
		Lanes:     lanesOf(r, p),
	}
	c.Breakdowns = []breakdown{clockBreakdown(r, p), c.Cores.breakdown()}
	c.Total, c.Jobs, c.MoreJobs = talliesOf(r)
	c.Usage, c.MoreUsage = usageOf(r)
	return page.Execute(out, c)
}
