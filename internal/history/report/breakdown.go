package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
)

type breakdown struct {
	Title string
	Parts []part
}

type part struct {
	Name, Tone, Meaning, Amount string
	Share                       float64
}

// A phase is what the workspace is doing. Of several at once, the first counts.
type phase int

const (
	working phase = iota
	idle
	startingUp
	queued
	absent
)

func clockBreakdown(r *record.Record, p period) breakdown {
	type change struct {
		when      time.Duration
		phase, by int32
	}
	var changes []change
	add := func(in phase, from, to time.Duration) {
		if from != record.Never && to > from {
			changes = append(changes, change{from, int32(in), 1}, change{to, int32(in), -1})
		}
	}
	firstJoin := map[int]time.Duration{}
	for _, n := range r.Nodes {
		add(idle, n.Joined, n.Left)
		if first, known := firstJoin[n.Pilot]; !known || n.Joined < first {
			firstJoin[n.Pilot] = n.Joined
		}
	}
	for _, pilot := range r.Pilots {
		up, joined := firstJoin[pilot.ID]
		if !joined {
			if up = pilot.Ended; up == record.Never {
				up = p.end
			}
		}
		add(queued, pilot.Submitted, up)
		add(startingUp, pilot.Started, up)
	}
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			add(working, a.Start, a.End())
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.when, b.when) })
	open, reached := [absent + 1]int32{absent: 1}, p.start
	var spent [absent + 1]time.Duration
	for _, c := range append(changes, change{when: p.end}) {
		spent[slices.IndexFunc(open[:], func(n int32) bool { return n > 0 })] += c.when - reached
		open[c.phase], reached = open[c.phase]+c.by, c.when
	}
	of := func(in phase, name, tone, meaning string) part {
		return part{name, tone, meaning, units.FormatTime(spent[in]), float64(spent[in]) / float64(p.length())}
	}
	return breakdown{"By the clock", []part{
		of(queued, "Queue", "queue", "pilots waited in the batch system"), of(startingUp, "Start-up", "start", "a pilot ran, and no node had joined"),
		of(working, "Work", "succeeded", "at least one task ran"), of(idle, "Idle", "idle", "nodes were up, and no task ran"),
		of(absent, "No pilot", "absent", "nothing was held or asked for"),
	}}
}

type coreHours struct{ held, startUp, succeeded, wasted float64 }

func coreHoursOf(r *record.Record) (hours coreHours) {
	for _, n := range r.Nodes {
		cpus, began := units.FromMilli(n.Offer.MilliCPUs), n.Joined
		if pilot, has := r.Pilot(n.Pilot); has && pilot.Started != record.Never {
			began = min(began, pilot.Started)
		}
		hours.held, hours.startUp = hours.held+cpus*(n.Left-began).Hours(), hours.startUp+cpus*(n.Joined-began).Hours()
	}
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			if spent := units.FromMilli(a.MilliCPUs) * a.Duration.Hours(); a.State == record.Succeeded || a.State == record.Running {
				hours.succeeded += spent
			} else {
				hours.wasted += spent
			}
		}
	}
	return hours
}

func (h coreHours) breakdown() breakdown {
	busy := h.startUp + h.succeeded + h.wasted
	of := func(hours float64, name, tone, meaning string) part {
		return part{name, tone, meaning, figure(hours), hours / max(h.held, busy, 1e-12)}
	}
	return breakdown{"In core-hours", []part{
		of(h.startUp, "Start-up", "start", "before a pilot's nodes had joined"), of(h.succeeded, "Work", "succeeded", "booked by tasks"),
		of(h.wasted, "Lost work", "failed", "attempts that failed or were cut short"),
		of(max(0, h.held-busy), "Idle", "idle", "held, and booked by no task"),
	}}
}
