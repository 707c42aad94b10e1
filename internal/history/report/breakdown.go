package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A breakdown is a stacked bar with its table.
type breakdown struct {
	Title string
	Parts []part
}

type part struct {
	// Tone is the CSS class that gives it its colour.
	Name, Tone, Meaning, Amount string
	Share                       float64
}

// A phase is what the workspace is doing. Of several at once, the first in this list counts.
type phase int32

const (
	working phase = iota
	idle
	startingUp
	queued
	noPilot
	phaseCount
)

func clockBreakdown(r *record.Record, p period) breakdown {
	spent := timeByPhase(r, p)
	partFor := func(in phase, name, tone, meaning string) part {
		return part{name, tone, meaning, units.FormatTime(spent[in]), float64(spent[in]) / float64(p.length())}
	}
	return breakdown{"By the clock", []part{
		partFor(queued, "Queue", "queue", "pilots waited in the batch system"),
		partFor(startingUp, "Start-up", "start", "a pilot ran, and no node had joined"),
		partFor(working, "Work", "succeeded", "at least one task ran"),
		partFor(idle, "Idle", "idle", "nodes were up, and no task ran"),
		partFor(noPilot, "No pilot", "absent", "nothing was held or asked for"),
	}}
}

func timeByPhase(r *record.Record, p period) (spent [phaseCount]time.Duration) {
	// This counts the pilots, nodes and attempts that are in each phase. The last phase always applies.
	inPhase := [phaseCount]int{noPilot: 1}
	reached := p.start
	for _, change := range append(phaseChanges(r, p), phaseChange{when: p.end}) {
		current := slices.IndexFunc(inPhase[:], func(n int) bool { return n > 0 })
		spent[current] += change.when - reached
		reached = change.when
		inPhase[change.phase] += int(change.by)
	}
	return spent
}

// A phaseChange is a pilot, a node or an attempt that enters a phase (by 1) or leaves it (by -1). It is small, as
// each attempt has two.
type phaseChange struct {
	when  time.Duration
	phase phase
	by    int32
}

// phaseChanges are in the order of time.
func phaseChanges(r *record.Record, p period) (changes []phaseChange) {
	add := func(in phase, from, to time.Duration) {
		if from != record.Never && to > from {
			changes = append(changes, phaseChange{from, in, 1}, phaseChange{to, in, -1})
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
		waitEnded := p.end
		if first, joined := firstJoin[pilot.ID]; joined {
			waitEnded = first
		} else if pilot.Ended != record.Never {
			waitEnded = pilot.Ended
		}
		add(queued, pilot.Submitted, waitEnded)
		add(startingUp, pilot.Started, waitEnded)
	}
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			add(working, a.Start, a.End())
		}
	}
	slices.SortFunc(changes, func(a, b phaseChange) int { return cmp.Compare(a.when, b.when) })
	return changes
}

// A unit picks the CPUs or the GPUs of an amount.
type unit func(milliCPUs, milliGPUs int64) float64

func cores(milliCPUs, _ int64) float64 { return units.FromMilli(milliCPUs) }
func gpus(_, milliGPUs int64) float64  { return units.FromMilli(milliGPUs) }

func (u unit) in(amount resource.Amount) float64 { return u(amount.MilliCPUs, amount.MilliGPUs) }
func (u unit) of(a record.Attempt) float64       { return u(a.MilliCPUs, a.MilliGPUs) }

// hours has those that were held, and the parts of them that were not idle.
type hours struct{ Held, startUp, succeeded, running, wasted float64 }

func hoursOf(r *record.Record, u unit) (h hours) {
	for _, hold := range r.Holds() {
		h.Held += u.in(hold.Amount) * max(0, hold.Until-hold.From).Hours()
	}
	for _, n := range r.FirstNodes() {
		pilot, _ := r.Pilot(n.Pilot)
		h.startUp += u.in(n.Offer) * max(0, n.Joined-pilot.Started).Hours()
	}
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			booked := u.of(a) * a.Duration.Hours()
			switch a.State {
			case record.Succeeded:
				h.succeeded += booked
			case record.Running:
				h.running += booked
			default:
				h.wasted += booked
			}
		}
	}
	return h
}

// Booked is by all attempts.
func (h hours) Booked() float64 { return h.succeeded + h.running + h.wasted }

func (h hours) breakdown() breakdown {
	busy := h.startUp + h.Booked()
	partFor := func(hours float64, name, tone, meaning string) part {
		return part{name, tone, meaning, text.Hours(hours), hours / max(h.Held, busy, 1e-12)}
	}
	return breakdown{"In core-hours", []part{
		partFor(h.startUp, "Start-up", "start", "before a pilot's nodes had joined"),
		partFor(h.succeeded, "Work", "succeeded", "attempts that succeeded"),
		partFor(h.running, "Under way", "running", "attempts that still ran"),
		partFor(h.wasted, "Lost work", "failed", "attempts that failed or were cut short"),
		partFor(max(0, h.Held-busy), "Idle", "idle", "held, and booked by no task"),
	}}
}
