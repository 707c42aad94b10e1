package core

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/memory"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// Advice needs leastSamples successes of leastMeasured or more, or all tasks of a smaller step. Tiers need more.
	leastMeasured   = time.Second
	leastSamples    = 3
	leastForTiers   = 10
	memoryMargin    = 1.2
	timeMargin      = 1.5
	leastAdvisedMiB = 64
	// Nine in ten tasks get the CPUs that they kept busy, less what a helper thread adds.
	cpuQuantile = 0.9
	cpuSlack    = 0.15
)

// successes sums up those of a step.
type successes struct {
	count, longEnough   int
	longest, highestKiB int64
	// busy has how many CPUs each that ran long enough has kept busy.
	busy   []float64
	memory memory.Use
	// These are set if a task has not got past such an end, so that the successes are not the largest.
	lacksMemory, lacksTime bool
}

func (c *Core) adviceFor(j *job) (all []*pb.Advice) {
	if j.cluster != nil || j.isService() {
		return nil
	}
	for _, g := range j.groups {
		if g.tasks[succeeded] == 0 {
			continue
		}
		advice := g.advice(c.measure(g))
		if advice.Cpus > 0 || advice.MemoryMib != nil || advice.TimeLimit > 0 {
			all = append(all, advice)
		}
	}
	return all
}

// measure includes the successes that the job has taken over.
func (c *Core) measure(g *group) *successes {
	m := &successes{}
	j := g.job
	for slot := g.span.Start; slot < g.span.End; slot++ {
		r := j.ledger.peek(slot)
		if r.phase == phaseSucceeded {
			_, _, ran := c.original(j, slot, r)
			m.add(ran)
			continue
		}
		if !r.hasResult() && len(j.ledger.earlier[slot]) > 0 {
			r = j.ledger.previous(slot)
		}
		m.lacksMemory = m.lacksMemory || r.ending() == pb.Outcome_OUTCOME_OUT_OF_MEMORY
		m.lacksTime = m.lacksTime || r.ending() == pb.Outcome_OUTCOME_TIMED_OUT || r.overruns > 0
	}
	return m
}

func (m *successes) add(r record) {
	m.count++
	m.longest = max(m.longest, r.duration)
	m.highestKiB = max(m.highestKiB, r.peakKiB)
	m.memory.AddSuccess(memory.Attempt{MiB: float64(r.peakKiB) / 1024, Seconds: time.Duration(r.duration).Seconds()}, nil)
	if time.Duration(r.duration) >= leastMeasured {
		m.longEnough++
		m.busy = append(m.busy, float64(r.cpuTime)/float64(r.duration))
	}
}

func (g *group) advice(m *successes) *pb.Advice {
	advice := &pb.Advice{Job: g.job.id, Step: g.spec.Name, Succeeded: int64(m.count)}
	if m.longEnough < min(leastSamples, g.span.Len()) {
		return advice
	}
	task := g.spec.Template
	// One amount would be worse than those of the columns.
	isByRow := func(request string) bool { return strings.Contains(request, "{") }
	// The members of several roles, and alternatives, are not measured apart.
	isOfOneKind := len(spec.Templates(task)) == 1 && len(task.Alternatives) == 0
	if isOfOneKind && !isByRow(task.Sizing.GetCpus()) {
		slices.Sort(m.busy)
		busy := m.busy[int(math.Ceil(cpuQuantile*float64(len(m.busy))))-1] / float64(spec.Ranks(task, 0))
		asked := units.FromMilli(spec.Templates(task)[0].Needs.GetMilliCpus())
		// A fraction that has been enough is better than a whole one.
		if asked >= 1 || busy > asked {
			advice.Cpus = max(1, int64(math.Ceil(busy-cpuSlack)))
		}
	}
	if isOfOneKind && !isByRow(task.Sizing.GetMemory()) && !m.lacksMemory && m.highestKiB > 0 {
		advice.MemoryMib = m.memoryTiers(task.Gang == nil && !task.AtMostOnce)
	}
	// Short tasks end first, and one that goes on from saved work shows only the last of its time.
	isTimeKnown := g.tasks.areFinished() && g.tasks[cancelled] == 0 && !m.lacksTime && !g.hasSignal()
	if isTimeKnown && !isByRow(task.Sizing.GetTime()) {
		advice.TimeLimit = int64(roundTimeUp(time.Duration(timeMargin * float64(m.longest))))
	}
	return advice
}

// memoryTiers has a lower tier only where that saves at least half.
func (m *successes) memoryTiers(mayRunAgain bool) []int64 {
	top := roundSizeUp(memoryMargin * float64(m.highestKiB) / 1024)
	low := roundSizeUp(memoryMargin * float64(m.memory.First()))
	if mayRunAgain && m.longEnough >= leastForTiers && 2*low <= top {
		return []int64{low, top}
	}
	return []int64{top}
}

// roundSizeUp has four sizes to each doubling.
func roundSizeUp(mib float64) int64 {
	mib = max(mib, leastAdvisedMiB)
	step := math.Exp2(math.Floor(math.Log2(mib)) - 2)
	return int64(math.Ceil(mib/step) * step)
}

func roundTimeUp(d time.Duration) time.Duration {
	step := time.Minute
	switch {
	case d > 4*time.Hour:
		step = time.Hour
	case d > 20*time.Minute:
		step = 10 * time.Minute
	}
	return (d + step - 1).Truncate(step)
}
