package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
)

// Charts are drawn in a box of 1000 by 100, which the page stretches.
const (
	columns   = 250
	mostLanes = 40
	mostBars  = 1500
)

type tick struct {
	At    float64
	Label string
}

func ticks(p period) (list []tick) {
	step := time.Millisecond
	for _, factor := range []float64{2, 2.5, 2, 2, 2.5, 2, 2, 2.5, 2, 2, 2.5, 2, 3, 2, 2, 2.5, 2, 3, 2, 2, 3, 2, 2} {
		if p.length() > 7*step {
			step = time.Duration(float64(step) * factor)
		}
	}
	for p.length() > 7*step {
		step *= 2
	}
	for t := time.Duration(0); float64(t) < 0.96*float64(p.length()); t += step {
		list = append(list, tick{100 * p.at(p.start+t), units.FormatTime(t)})
	}
	return list
}

// A series has a mean for each column.
type series [columns]float64

func (s *series) add(p period, start, end time.Duration, level float64) {
	from, to := max(0, p.at(start)*columns), min(columns, p.at(end)*columns)
	for column := int(from); column < columns && float64(column) < to; column++ {
		s[column] += level * (min(to, float64(column+1)) - max(from, float64(column)))
	}
}

func (s *series) area(top float64) string {
	var path strings.Builder
	path.WriteString("M0 100")
	for column, level := range s {
		_, _ = fmt.Fprintf(&path, "V%.1fH%d", 100-100*level/top, (column+1)*1000/columns)
	}
	return path.String() + "V100Z"
}

// load is the chart of cores held, booked and really used.
type load struct {
	Top                float64
	Held, Booked, Used string
}

func loadOf(r *record.Record, p period) load {
	var held, booked, used series
	for _, n := range r.Nodes {
		held.add(p, n.Joined, n.Left, units.FromMilli(n.Offer.MilliCPUs))
	}
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			booked.add(p, a.Start, a.End(), units.FromMilli(a.MilliCPUs))
			used.add(p, a.Start, a.End(), float64(a.CPUTime)/float64(max(1, a.Duration)))
		}
	}
	top := cmp.Or(slices.Max(slices.Concat(held[:], booked[:], used[:])), 1)
	return load{top, held.area(top), booked.area(top), used.area(top)}
}

// A lane is a node, or several that joined one after the other.
type lane struct {
	Name  string
	Boxes []box

	nodes           int
	stays           []stay
	running, failed series
	held            series
}

type stay struct {
	*record.Attempt
	job *record.Job
}

type box struct {
	X, Y, Width, Height, Opacity float64
	Tone, Title                  string
}

func lanesOf(r *record.Record, p period) (lanes []*lane) {
	byNode, attempts := map[uint32]*lane{}, 0
	for _, n := range r.Nodes {
		if len(lanes) == 0 || lanes[len(lanes)-1].nodes*mostLanes >= len(r.Nodes) {
			lanes = append(lanes, &lane{Name: n.Name})
		}
		l := lanes[len(lanes)-1]
		byNode[uint32(n.ID)], l.nodes = l, l.nodes+1
		l.held.add(p, n.Joined, n.Left, units.FromMilli(n.Offer.MilliCPUs))
		l.Boxes = append(l.Boxes, spanning(p, n.Joined, n.Left, "track", n.Name))
	}
	for _, job := range r.Jobs {
		for i := range job.Attempts {
			attempts += len(job.Attempts[i].Nodes)
		}
	}
	for _, job := range r.Jobs {
		for i := range job.Attempts {
			for _, node := range job.Attempts[i].Nodes {
				if l := byNode[node]; l != nil {
					l.add(p, stay{&job.Attempts[i], job}, attempts <= mostBars)
				}
			}
		}
	}
	for _, l := range lanes {
		if l.drawBars(p); l.nodes > 1 {
			l.Name += fmt.Sprintf(" +%d", l.nodes-1)
		}
		l.drawColumns()
	}
	return lanes
}

func spanning(p period, start, end time.Duration, tone, title string) box {
	x := min(998, 1000*p.at(start))
	return box{X: x, Width: max(1.5, 1000*p.at(end)-x), Height: 100, Opacity: 1, Tone: tone, Title: title}
}

func (l *lane) add(p period, s stay, asBar bool) {
	if asBar {
		l.stays = append(l.stays, s)
		return
	}
	l.running.add(p, s.Start, s.End(), units.FromMilli(s.MilliCPUs)/float64(len(s.Nodes)))
	if s.State == record.Failed {
		l.failed[min(columns-1, int(p.at(s.End())*columns))]++
	}
}

// drawBars puts each attempt into the first row that is free at its start.
func (l *lane) drawBars(p period) {
	slices.SortFunc(l.stays, func(a, b stay) int { return cmp.Compare(a.Start, b.Start) })
	var ends []time.Duration
	first := len(l.Boxes)
	for _, s := range l.stays {
		row := slices.IndexFunc(ends, func(end time.Duration) bool { return end <= s.Start })
		if row < 0 {
			row, ends = len(ends), append(ends, 0)
		}
		ends[row] = s.End()
		title := fmt.Sprintf("Job %d, task %s: %s, %s", s.job.ID, record.TaskName(s.job.Layout, s.Slot), s.State, units.FormatTime(s.Duration))
		bar := spanning(p, s.Start, s.End(), "attempt "+string(s.State), strings.TrimSpace(title+"\n"+text.Shorten(secret.Mask(s.Reason), 200)))
		bar.Y = float64(row)
		l.Boxes = append(l.Boxes, bar)
	}
	for i := first; i < len(l.Boxes); i++ {
		l.Boxes[i].Height = 100 / float64(len(ends))
		l.Boxes[i].Y *= l.Boxes[i].Height
	}
}

func (l *lane) drawColumns() {
	const width = 1000 / columns
	for column, booked := range l.running {
		if booked > 0 {
			opacity := 0.15 + 0.85*booked/max(booked, l.held[column])
			l.Boxes = append(l.Boxes, box{X: float64(column * width), Width: width, Height: 100, Opacity: opacity, Tone: "succeeded"})
		}
		if failed := int(l.failed[column]); failed > 0 {
			l.Boxes = append(l.Boxes, box{float64(column * width), 65, width, 35, 1, "failed", text.Count(failed, "failure")})
		}
	}
}
