// Package report writes a record as one HTML page, with no scripts and nothing to fetch.
package report

import (
	_ "embed"
	"html/template"
	"io"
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
		"span": units.FormatTime, "figure": figure, "percent": text.Percent, "number": text.Number[int],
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

func periodOf(r *record.Record) period {
	p := period{start: record.Never}
	add := func(times ...time.Duration) {
		for _, t := range times {
			if t != record.Never && p.start == record.Never {
				p = period{t, t + 1}
			} else if t != record.Never {
				p = period{min(p.start, t), max(p.end, t)}
			}
		}
	}
	for _, pilot := range r.Pilots {
		add(pilot.Submitted, pilot.Ended)
	}
	for _, n := range r.Nodes {
		add(n.Joined, n.Left)
	}
	for _, job := range r.Jobs {
		span, ran := job.Span()
		if add(job.Submitted); ran {
			add(span.Started, span.Finished)
		}
	}
	if p.start == record.Never {
		return period{0, 1}
	}
	return p
}

func (p period) length() time.Duration { return p.end - p.start }

// at is how far through the period a time is, from 0 to 1.
func (p period) at(t time.Duration) float64 { return float64(t-p.start) / float64(p.length()) }

type content struct {
	Title                    string
	Style                    template.CSS
	Began                    time.Time
	Length, Makespan         time.Duration
	Tasks, Succeeded, Failed int
	Nodes, Pilots, Forgotten int
	CoreHours, Utilisation   float64
	Ticks                    []tick
	Load                     load
	Lanes                    []*lane
	Breakdowns               []breakdown
	Usage                    []usage
	MoreUsage                int
}

// Write writes the page.
func Write(out io.Writer, title string, r *record.Record) error {
	p := periodOf(r)
	c := content{
		Title: text.Valid(title), Style: template.CSS(style), Began: r.Began.Add(p.start), Length: p.length(), Makespan: r.Makespan(),
		Nodes: len(r.Nodes), Pilots: len(r.Pilots), Forgotten: r.Forgotten, Ticks: ticks(p), Load: loadOf(r, p), Lanes: lanesOf(r, p),
	}
	for _, job := range r.Jobs {
		c.Tasks += int(job.Layout.Size())
		for i, a := range job.Attempts {
			if isLast := i+1 == len(job.Attempts) || job.Attempts[i+1].Slot != a.Slot; isLast && a.State == record.Succeeded {
				c.Succeeded++
			} else if isLast && a.State == record.Failed {
				c.Failed++
			}
		}
	}
	hours := coreHoursOf(r)
	if c.CoreHours = hours.held; hours.held > 0 {
		c.Utilisation = min(1, (hours.succeeded+hours.wasted)/hours.held)
	}
	c.Breakdowns = []breakdown{clockBreakdown(r, p), hours.breakdown()}
	c.Usage, c.MoreUsage = usageOf(r)
	return page.Execute(out, c)
}
