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

// The timeline has at most mostLanes, so nodes may have to share one. Up to mostBars attempts are drawn one by one.
// Beyond that, each column is shaded by how busy it was.
const (
	mostLanes = 40
	mostBars  = 1500
)

// A lane is a row of the timeline: a node, or several that joined one after the other.
type lane struct {
	Name  string
	Boxes []box

	// attempts are those that get a bar.
	attempts []jobAttempt
	// These shade the columns. Failures are counted, and the others are in CPUs.
	held, booked, failures series
}

type jobAttempt struct {
	*record.Attempt
	job *record.Job
}

// A box is an SVG rectangle. Tone is its CSS class.
type box struct {
	X, Y, Width, Height, Opacity float64
	Tone, Title                  string
}

func lanesOf(r *record.Record, p period) (lanes []*lane) {
	byNode := map[uint32]*lane{}
	nodesPerLane := max(1, (len(r.Nodes)+mostLanes-1)/mostLanes)
	for nodes := range slices.Chunk(r.Nodes, nodesPerLane) {
		l := newLane(p, nodes)
		for _, n := range nodes {
			byNode[uint32(n.ID)] = l
		}
		lanes = append(lanes, l)
	}
	asBars := barCount(r) <= mostBars
	for _, job := range r.Jobs {
		for i := range job.Attempts {
			for _, node := range job.Attempts[i].Nodes {
				if l := byNode[node]; l != nil {
					l.add(p, jobAttempt{&job.Attempts[i], job}, asBars)
				}
			}
		}
	}
	for _, l := range lanes {
		l.drawBars(p)
		l.drawColumns()
	}
	return lanes
}

func newLane(p period, nodes []record.Node) *lane {
	l := &lane{Name: nodes[0].Name}
	if len(nodes) > 1 {
		l.Name += fmt.Sprintf(" +%d", len(nodes)-1)
	}
	for _, n := range nodes {
		l.held.add(p, n.Joined, n.Left, units.FromMilli(n.Offer.MilliCPUs))
		l.Boxes = append(l.Boxes, boxBetween(p, n.Joined, n.Left, "track", n.Name))
	}
	return l
}

// barCount counts a gang's attempt once for each of its nodes.
func barCount(r *record.Record) (bars int) {
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			bars += len(a.Nodes)
		}
	}
	return bars
}

// boxBetween is wide enough to see, however short the time.
func boxBetween(p period, start, end time.Duration, tone, title string) box {
	x := min(998, 1000*p.at(start))
	return box{X: x, Width: max(1.5, 1000*p.at(end)-x), Height: 100, Opacity: 1, Tone: tone, Title: title}
}

func (l *lane) add(p period, a jobAttempt, asBar bool) {
	if asBar {
		l.attempts = append(l.attempts, a)
		return
	}
	l.booked.add(p, a.Start, a.End(), units.FromMilli(a.MilliCPUs)/float64(len(a.Nodes)))
	if a.State == record.Failed {
		l.failures[min(columns-1, int(p.at(a.End())*columns))]++
	}
}

// drawBars puts each attempt into the first row that is free at its start.
func (l *lane) drawBars(p period) {
	slices.SortFunc(l.attempts, func(a, b jobAttempt) int { return cmp.Compare(a.Start, b.Start) })
	var rowEnds []time.Duration
	rows := make([]int, len(l.attempts))
	for i, a := range l.attempts {
		row := slices.IndexFunc(rowEnds, func(end time.Duration) bool { return end <= a.Start })
		if row < 0 {
			row = len(rowEnds)
			rowEnds = append(rowEnds, 0)
		}
		rowEnds[row] = a.End()
		rows[i] = row
	}
	for i, a := range l.attempts {
		bar := boxBetween(p, a.Start, a.End(), "attempt "+string(a.State), a.title())
		bar.Height = 100 / float64(len(rowEnds))
		bar.Y = float64(rows[i]) * bar.Height
		l.Boxes = append(l.Boxes, bar)
	}
}

func (a jobAttempt) title() string {
	task := record.TaskName(a.job.Layout, a.Slot)
	title := fmt.Sprintf("Job %d, task %s: %s, %s", a.job.ID, task, a.State, units.FormatTime(a.Duration))
	return strings.TrimSpace(title + "\n" + text.Shorten(secret.Mask(a.Reason), 200))
}

func (l *lane) drawColumns() {
	const width = 1000 / columns
	for column, booked := range l.booked {
		x := float64(column * width)
		if booked > 0 {
			opacity := 0.15 + 0.85*booked/max(booked, l.held[column])
			l.Boxes = append(l.Boxes, box{X: x, Width: width, Height: 100, Opacity: opacity, Tone: "succeeded"})
		}
		if failures := int(l.failures[column]); failures > 0 {
			title := text.Count(failures, "failure")
			l.Boxes = append(l.Boxes, box{X: x, Y: 65, Width: width, Height: 35, Opacity: 1, Tone: "failed", Title: title})
		}
	}
}
