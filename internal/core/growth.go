package core

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/core/memory"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// mostTeachers is how many earlier jobs of its name --mem auto learns from.
const mostTeachers = 5

// grows reports whether a task waits again with a larger request.
func grows(result *pb.Result) bool { return result.NextMemoryMib+result.NextTimeLimit > 0 }

// addGrowth gives the result of a task that has outgrown its request the next one, if there is any.
func (c *Core) addGrowth(d *demand, r record, result *pb.Result) {
	task := d.template
	if task.Sizing == nil || task.AtMostOnce || r.isCancelling() || len(d.group.demands) >= mostDemands {
		return
	}
	// A request that has no tiers has no text to read either.
	switch {
	case result.Outcome == pb.Outcome_OUTCOME_TIMED_OUT:
		tiers, _ := spec.TimeTiers(task.Sizing.Time)
		result.NextTimeLimit = spec.NextTier(tiers, task.TimeLimit)
	case result.Outcome != pb.Outcome_OUTCOME_OUT_OF_MEMORY:
	case d.learnsMemory():
		result.NextMemoryMib = c.moreMemory(d)
	default:
		tiers, _ := spec.MemoryTiers(task.Sizing.Memory)
		result.NextMemoryMib = spec.NextTier(tiers, task.Needs.MemoryMib)
	}
}

func (d *demand) learnsMemory() bool { return d.template.Sizing.GetMemory() == spec.AutoMemory }

// moreMemory returns 0 if no node or pool has more.
func (c *Core) moreMemory(d *demand) int64 {
	had := d.template.Needs.MemoryMib
	if next := c.withinReach(d, c.memoryOf(d.group).After(had)); next > had {
		return next
	}
	return 0
}

// withinReach lowers an amount of memory that no node or pool has to the most that one does.
func (c *Core) withinReach(d *demand, wantedMiB int64) int64 {
	amounts := []int64{wantedMiB}
	for _, n := range c.liveNodes {
		amounts = append(amounts, min(wantedMiB, n.offer.MemoryMiB))
	}
	for _, pool := range c.usablePools() {
		amounts = append(amounts, min(wantedMiB, pool.Shape.Offer.MemoryMiB))
	}
	slices.Sort(amounts)
	for _, amount := range slices.Backward(slices.Compact(amounts)) {
		if amount > 0 && c.checkFit(newClass(spec.Grown(d.template, amount, 0))) == nil {
			return amount
		}
	}
	// There are no machines yet.
	return wantedMiB
}

// memoryOf starts from the attempts of the group, and of the same step in earlier jobs of its job's name.
func (c *Core) memoryOf(g *group) *memory.Use {
	if g.memory != nil {
		return g.memory
	}
	g.memory = &memory.Use{}
	teachers := 0
	// A script may give one name to thousands of jobs, none of which has ended.
	const mostNamesakes = 1000
	for j, asked := g.job, 0; j != nil && asked < mostNamesakes; j, asked = j.namesake, asked+1 {
		if same := j.groupNamed(g.spec.Name); same != nil && same.teach(g.memory) {
			teachers++
		}
		if teachers == mostTeachers {
			break
		}
	}
	return g.memory
}

func (j *job) groupNamed(name string) *group {
	if i := slices.IndexFunc(j.groups, func(g *group) bool { return g.spec.Name == name }); i >= 0 {
		return j.groups[i]
	}
	return nil
}

// teach reports whether the group had any success to tell of.
func (g *group) teach(use *memory.Use) bool {
	before := use.Successes()
	for slot := g.span.Start; slot < g.span.End && g.job.started != 0; slot++ {
		g.addSample(use, slot)
	}
	return use.Successes() > before
}

// addSample adds what a task's attempts have shown so far.
func (g *group) addSample(use *memory.Use, slot uint32) {
	var overruns []memory.Attempt
	last := g.job.ledger.peek(slot)
	for _, r := range append(slices.Clip(g.job.ledger.earlier[slot]), last) {
		if r.started != 0 && r.ending() == pb.Outcome_OUTCOME_OUT_OF_MEMORY {
			request := g.classOf(&r).Need.MemoryMiB
			overruns = append(overruns, memory.Attempt{MiB: float64(request), Seconds: time.Duration(r.duration).Seconds()})
		}
	}
	hasSucceeded := last.started != 0 && last.ending() == pb.Outcome_OUTCOME_EXITED && last.exitCode == 0
	if !hasSucceeded && len(overruns) > 0 {
		use.AddOverrun(int64(overruns[len(overruns)-1].MiB))
	}
	if hasSucceeded {
		success := memory.Attempt{MiB: float64(last.peakKiB) / 1024, Seconds: time.Duration(last.duration).Seconds()}
		use.AddSuccess(success, overruns)
	}
}

// learnMemory takes a result that has been applied.
func (c *Core) learnMemory(j *job, result *pb.Result) {
	if result.Outcome == 0 {
		return
	}
	g := j.groupOf(result.Slot)
	if !g.demandOf(result.Slot).learnsMemory() {
		return
	}
	// A Use that is made now has the result already.
	if g.memory != nil {
		g.addSample(g.memory, result.Slot)
	}
	if g.unplacedCount() > 0 && c.memoryOf(g).HasNews() {
		c.setLearnedMemory(g)
	}
}

// recallMemory is for a job that is new, or has new settings.
func (c *Core) recallMemory(j *job) {
	for _, g := range j.groups {
		if g.spec.Template.Sizing != nil && g.unplacedCount() > 0 {
			c.setLearnedMemory(g)
		}
	}
}

func (g *group) usualDemands() []*demand {
	if g.variety == nil {
		return g.demands
	}
	return g.variety.usual
}

func (c *Core) setLearnedMemory(g *group) {
	usual := g.usualDemands()
	learner := slices.IndexFunc(usual, (*demand).learnsMemory)
	if learner < 0 || len(g.demands)+len(usual) > mostDemands/2 {
		return
	}
	first := c.memoryOf(g).First()
	if first == 0 {
		return
	}
	if first = c.withinReach(usual[learner], first); first != usual[learner].template.Needs.MemoryMib {
		learned := &pb.MemoryLearned{Job: g.job.id, Slot: g.span.Start, MemoryMib: first}
		c.emit(&pb.Fact{Kind: &pb.Fact_MemoryLearned{MemoryLearned: learned}})
	}
}

func (c *Core) applyMemoryLearned(learned *pb.MemoryLearned) error {
	j, err := numbered(c.jobs, "job", learned.Job)
	if err != nil {
		return err
	}
	for g := range j.byGroup(ranges.Set{ranges.One(learned.Slot)}) {
		for i, d := range g.varied().usual {
			if d.learnsMemory() {
				g.variety.usual[i] = c.demandFor(g, spec.Grown(d.template, learned.MemoryMib, 0))
			}
		}
		g.sortRunnable()
		c.recount(g)
	}
	return nil
}
