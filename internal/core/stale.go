package core

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// These find the successes that a resume has matched, and that no longer hold.

// withOtherVariables finds the kept tasks that have succeeded with a retry's --env, which is not what the job says.
func (c *Core) withOtherVariables(p *resumePlan) ranges.Set {
	sameEnv := func(a, b *pb.Template) bool { return slices.EqualFunc(a.Env, b.Env, bytes.Equal) }
	return slotsWhere(p.kept, func(slot uint32) bool {
		source := p.sourceOf(slot)
		j := c.jobs[source.job-1]
		g := j.groupOf(source.slot)
		if len(g.demands) == 1 {
			return false
		}
		ran := g.demandAt(j.ledger.peek(source.slot)).template
		return !slices.EqualFunc(spec.Templates(ran), spec.Templates(g.spec.Template), sameEnv)
	})
}

// A making is the start of a task that has a known result.
type making struct {
	started int64
	job     uint32
}

// makings has, for each path, each job's last.
type makings map[string][]making

// overwrites reports whether another job has set out to make a path after a task did.
func (m makings) overwrites(path string, own making) bool {
	return slices.ContainsFunc(m[path], func(other making) bool {
		return other.job != own.job && cmp.Or(cmp.Compare(other.started, own.started), cmp.Compare(other.job, own.job)) > 0
	})
}

func (j *job) hasResults() bool {
	return slices.ContainsFunc(j.groups, func(g *group) bool { return spec.HasResults(g.spec.Template) })
}

// makingsOf leaves out those before a time.
func makingsOf(jobs []*job, since int64) makings {
	m := makings{}
	for _, j := range jobs {
		if !j.hasResults() {
			continue
		}
		results := spec.NewResults(j.spec, j.layout)
		for slot, r := range j.ledger.attempts {
			if r.started < since {
				continue
			}
			for path := range results.All(slot, j.id) {
				if last := len(m[path]) - 1; last >= 0 && m[path][last].job == j.id {
					m[path][last].started = max(m[path][last].started, r.started)
				} else {
					m[path] = append(m[path], making{r.started, j.id})
				}
			}
		}
	}
	return m
}

// overwritten finds the kept tasks that have a result which a task of another job has set out to make since.
func (c *Core) overwritten(p *resumePlan) ranges.Set {
	next := p.next.Spec
	var candidates ranges.Set
	for number, group := range next.Groups {
		if spec.HasResults(group.Template) {
			candidates.AddAll(p.kept.Within(p.flow.Span(number)))
		}
	}
	makingOf := func(source taskKey) making {
		return making{c.jobs[source.job-1].ledger.peek(source.slot).started, source.job}
	}
	since, sources := int64(math.MaxInt64), map[uint32]bool{}
	for slot := range candidates.All() {
		source := p.sourceOf(slot)
		since = min(since, makingOf(source).started)
		sources[source.job] = true
	}
	isOnlySource := func(j *job) bool { return len(sources) == 1 && sources[j.id] }
	others := makingsOf(slices.DeleteFunc(c.keptJobs(), isOnlySource), since)
	results := spec.NewResults(next, p.flow.Layout)
	return slotsWhere(candidates, func(slot uint32) bool {
		source := p.sourceOf(slot)
		return c.jobs[source.job-1].overwritten.Contains(source.slot) || others.overwritesAny(results, slot, makingOf(source))
	})
}

func (m makings) overwritesAny(results *spec.Results, slot uint32, own making) bool {
	if len(m) == 0 {
		return false
	}
	for path := range results.All(slot, own.job) {
		if m.overwrites(path, own) {
			return true
		}
	}
	return false
}

// keepStaleness stores what only the facts of jobs that are about to be forgotten would tell.
func (c *Core) keepStaleness(leaving map[*job]bool) {
	isStaying := func(j *job) bool { return !leaving[j] }
	made := makingsOf(slices.DeleteFunc(c.keptJobs(), isStaying), 0)
	for _, j := range c.keptJobs() {
		if leaving[j] {
			continue
		}
		var overwritten ranges.Set
		if len(made) > 0 && j.hasResults() {
			results := spec.NewResults(j.spec, j.layout)
			overwritten = slotsWhere(j.slotsIn(phaseSucceeded, j.allSlots()), func(slot uint32) bool {
				r := j.ledger.peek(slot)
				return !r.isReused() && made.overwritesAny(results, slot, making{r.started, j.id})
			})
		}
		if len(overwritten)+len(j.outdated) > 0 {
			outdated := &pb.TasksOutdated{Tasks: j.outdated.Of(j.id), Overwritten: overwritten.Of(j.id)}
			c.emit(&pb.Fact{Kind: &pb.Fact_TasksOutdated{TasksOutdated: outdated}})
		}
	}
}

func (c *Core) applyTasksOutdated(outdated *pb.TasksOutdated) error {
	j, err := numbered(c.jobs, "job", outdated.Tasks.GetJob())
	if err == nil {
		j.outdated.AddAll(ranges.From(outdated.Tasks))
		j.overwritten.AddAll(ranges.From(outdated.Overwritten))
	}
	return err
}

// afterRenewedJobs finds the kept tasks that ran before work which the job now comes after: a new form of a job, or
// their own item in any job.
func (c *Core) afterRenewedJobs(p *resumePlan) (slots ranges.Set) {
	ranBefore := func(source *job, id uint32) bool {
		return source.id < id && !slices.ContainsFunc(source.allAwaited(), func(seen uint32) bool { return seen >= id })
	}
	addWhere := func(among ranges.Set, isStale func(source *job) bool) {
		slots.AddAll(slotsWhere(p.kept.Common(among), func(slot uint32) bool {
			return isStale(c.jobs[p.sourceOf(slot).job-1])
		}))
	}
	for _, earlier := range c.jobsNumbered(slices.Concat(p.next.After, p.next.AfterAny)) {
		addWhere(p.kept, func(source *job) bool {
			isNewForm := earlier.replaces != 0 || c.namesakeAmong(source.allAwaited(), earlier) != nil
			return isNewForm && ranBefore(source, earlier.id)
		})
	}
	for _, earlier := range c.jobsNumbered(p.next.AfterEach) {
		for id, ran := range earlier.bySource() {
			for number, group := range p.next.Spec.Groups {
				// findEarlierJobs has seen to the error.
				match, _ := spec.MatchItems(group, earlier.groups[0].spec)
				addWhere(match.After(ran, 0, p.flow.Span(number).Start), func(source *job) bool { return ranBefore(source, id) })
			}
		}
		slots.AddAll(c.afterOtherItems(p, earlier))
	}
	return slots
}

// namesakeAmong returns another job of the same name, or nil.
func (c *Core) namesakeAmong(ids []uint32, j *job) *job {
	for _, id := range ids {
		if other := c.jobs[id-1]; other != j && j.spec.Name != "" && other.spec.Name == j.spec.Name {
			return other
		}
	}
	return nil
}

// afterOtherItems finds the kept tasks that ran after another form of a job, in which their item had other tasks.
func (c *Core) afterOtherItems(p *resumePlan, earlier *job) ranges.Set {
	if earlier.isForgotten {
		return nil
	}
	now := earlier.itemSums(p.next.Spec, p.flow.Layout)
	then := map[*job][]uint64{}
	return slotsWhere(p.kept, func(slot uint32) bool {
		source := p.sourceOf(slot)
		j := c.jobs[source.job-1]
		seen := c.namesakeAmong(j.awaitsEach, earlier)
		if seen == nil {
			return false
		}
		if then[j] == nil {
			then[j] = seen.itemSums(j.spec, j.layout)
		}
		return then[j][source.slot] != now[slot]
	})
}

// itemSums has a number for each task of a later job, which stands for the runs of this job's tasks of its item.
func (j *job) itemSums(later *pb.JobSpec, layout *spec.Layout) []uint64 {
	sums := make([]uint64, layout.Size())
	for number, group := range later.Groups {
		span := layout.Span(number)
		// Its submission has seen to the error.
		match, _ := spec.MatchItems(group, j.groups[0].spec)
		match.AddSums(sums[span.Start:span.End], func(slot uint32) uint64 {
			source := j.sourceOf(slot)
			return spec.Scatter(uint64(source.job)<<32 | uint64(source.slot))
		})
	}
	return sums
}
