package core

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// These say why a resume runs a task.
const (
	isNew          = "it is new"
	isUnfinished   = "it has not finished"
	hasFailed      = "it failed"
	wasCancelled   = "it was cancelled"
	lacksResult    = "what it creates is missing"
	wasOverwritten = "a later run has overwritten its result"
	wasAmended     = "a retry has run it with other variables"
	isOutdated     = "a job that it comes after has run again"
)

// A resumePlan is what a resume runs, and why.
type resumePlan struct {
	// next has the spec, and the jobs that it comes after.
	next   *pb.JobSubmitted
	flow   *spec.Flow
	isEdit bool
	// kept has the tasks whose success stands so far, and sourceOf says in which job and slot each has had it.
	kept     ranges.Set
	sourceOf func(slot uint32) taskKey
	// runs has all the reruns' tasks.
	runs   ranges.Set
	reruns []*pb.Rerun
	// again has those of them that do not simply go on waiting or running. later has all that come after those.
	again, later ranges.Set
	// spent has the at-most-once tasks of an edit that have had their attempt without success, and continuing those that
	// have saved their work.
	spent, continuing ranges.Set
}

// add notes a reason for those of the tasks that have none yet.
func (p *resumePlan) add(slots ranges.Set, reason string) {
	slots = slices.Clone(slots)
	slots.RemoveAll(p.runs)
	if len(slots) == 0 {
		return
	}
	p.runs.AddAll(slots)
	p.kept.RemoveAll(slots)
	p.reruns = append(p.reruns, &pb.Rerun{Tasks: slots.Of(0), Reason: reason})
}

func (c *Core) planResume(old *job, request *pb.SubmitRequest) (*resumePlan, error) {
	next := request.Spec
	if old.cluster != nil || next.Cluster != nil {
		return nil, fmt.Errorf("job %d (%s) is a cluster, which cannot be resumed: choose another --name", old.id, next.Name)
	}
	p := &resumePlan{next: &pb.JobSubmitted{Job: uint32(len(c.jobs) + 1), Spec: next}, flow: spec.NewFlow(next)}
	if err := c.findEarlierJobs(p.next, old); err != nil {
		return nil, err
	}
	p.isEdit = !option.SameWork(old.spec, next) || old.hasManyDemands() ||
		!slices.Equal(old.awaitsEach, p.next.AfterEach) || !slices.Equal(old.awaitsAny, p.next.AfterAny)
	var err error
	if p.isEdit {
		err = c.matchTasks(old, p)
	} else {
		err = c.takeStock(old, p)
	}
	if err != nil {
		return nil, err
	}
	successes := slices.Clone(p.kept)
	p.add(p.kept.Common(ranges.From(request.Missing)), lacksResult)
	p.add(c.overwritten(p), wasOverwritten)
	p.add(c.withOtherVariables(p), wasAmended)
	p.add(c.afterRenewedJobs(p), isOutdated)
	p.addConsequences(successes)
	successes.RemoveAll(p.kept)
	return p, p.checkAtMostOnce(successes)
}

// hasManyDemands is true of a job whose records might not be able to number those of another revision.
func (j *job) hasManyDemands() bool {
	return slices.ContainsFunc(j.groups, func(g *group) bool { return len(g.demands) > mostDemands/2 })
}

// takeStock starts the plan for a job whose tasks are the same as before.
func (c *Core) takeStock(j *job, p *resumePlan) error {
	// With no --after, it keeps those that it has.
	if len(p.next.After) == 0 {
		p.next.After = j.awaits
	}
	if err := c.checkAwaitable(p.next.After); err != nil {
		return fmt.Errorf("--after: %w", err)
	}
	p.sourceOf = j.sourceOf
	unfinished := j.unplacedAmong(j.allSlots())
	var onNodes ranges.Set
	for slot, r := range j.ledger.current {
		if r.phase == phaseSucceeded {
			p.kept.Add(ranges.One(slot))
		} else if r.phase != phaseUnplaced && !r.phase.isFinal() {
			onNodes.Add(ranges.One(slot))
		}
	}
	// Only an explicit retry repeats an at-most-once task that has had its attempt.
	p.again = slotsWhere(j.retriable(j.span()), func(slot uint32) bool { return !j.isSpent(slot) })
	p.add(slotsWhere(p.again, func(slot uint32) bool { return j.phaseOf(slot) == phaseFailed }), hasFailed)
	p.add(p.again, wasCancelled)
	unfinished.AddAll(onNodes)
	p.add(unfinished, isUnfinished)
	outdated := p.kept.Common(j.outdated)
	p.add(outdated, isOutdated)
	p.again.AddAll(outdated)
	return nil
}

func (j *job) isSpent(slot uint32) bool {
	return j.groupOf(slot).spec.Template.AtMostOnce && j.ledger.peek(slot).hasResult()
}

// addConsequences takes the tasks that had counted as successes.
func (p *resumePlan) addConsequences(successes ranges.Set) {
	groups := p.next.Spec.Groups
	for _, consequence := range p.flow.Consequences(p.runs) {
		reason := fmt.Sprintf("it comes after %s, which runs", groups[consequence.Earlier].Name)
		p.add(p.kept.Common(consequence.Slots), reason)
	}
	p.again.AddAll(successes.Common(p.runs))
	p.later = p.flow.Later(p.again)
}

func (p *resumePlan) checkAtMostOnce(repeated ranges.Set) error {
	for number, group := range p.next.Spec.Groups {
		within := repeated.Within(p.flow.Span(number))
		if !group.Template.AtMostOnce || len(within) == 0 {
			continue
		}
		slot := within[0].Start
		why := slices.IndexFunc(p.reruns, func(r *pb.Rerun) bool { return ranges.From(r.Tasks).Contains(slot) })
		return fmt.Errorf("task %d has run, and is at-most-once, but %s: to run it again, resume without at-most-once",
			p.flow.Index(slot), p.reruns[why].Reason)
	}
	return nil
}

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

// overwritten finds the kept tasks that have a result which a task of a later job has also set out to make.
func (c *Core) overwritten(p *resumePlan) (slots ranges.Set) {
	next := p.next.Spec
	var candidates ranges.Set
	for number, group := range next.Groups {
		if spec.HasResults(group.Template) {
			candidates.AddAll(p.kept.Within(p.flow.Span(number)))
		}
	}
	oldest := uint32(len(c.jobs))
	for slot := range candidates.All() {
		oldest = min(oldest, p.sourceOf(slot).job)
	}
	makers := latestMakers(c.jobs[oldest:])
	if len(makers) == 0 {
		return nil
	}
	results := spec.NewResults(next, p.flow.Layout)
	return slotsWhere(candidates, func(slot uint32) bool {
		source := p.sourceOf(slot).job
		for path := range results.All(slot, source) {
			if makers[path] > source {
				return true
			}
		}
		return false
	})
}

// latestMakers returns, for each known result of the jobs, the last of them in which a task that makes it has begun.
func latestMakers(jobs []*job) map[string]uint32 {
	makers := map[string]uint32{}
	for _, j := range jobs {
		if !slices.ContainsFunc(j.groups, func(g *group) bool { return spec.HasResults(g.spec.Template) }) {
			continue
		}
		results := spec.NewResults(j.spec, j.layout)
		for slot := range j.ledger.attempts {
			for path := range results.All(slot, j.id) {
				makers[path] = j.id
			}
		}
	}
	return makers
}

// afterRenewedJobs finds the kept tasks that ran before work which the job now comes after: an edit of a job, or their
// own item in any job.
func (c *Core) afterRenewedJobs(p *resumePlan) (slots ranges.Set) {
	ranBefore := func(among ranges.Set, id uint32) {
		slots.AddAll(slotsWhere(p.kept.Common(among), func(slot uint32) bool {
			source := c.jobs[p.sourceOf(slot).job-1]
			return source.id < id && !slices.ContainsFunc(source.allAwaited(), func(seen uint32) bool { return seen >= id })
		}))
	}
	for _, earlier := range c.jobsNumbered(slices.Concat(p.next.After, p.next.AfterAny)) {
		if earlier.replaces != 0 {
			ranBefore(p.kept, earlier.id)
		}
	}
	for _, earlier := range c.jobsNumbered(p.next.AfterEach) {
		for id, ran := range earlier.bySource() {
			for number, group := range p.next.Spec.Groups {
				// findEarlierJobs has seen to the error.
				match, _ := spec.MatchItems(group, earlier.groups[0].spec)
				ranBefore(match.After(ran, 0, p.flow.Span(number).Start), id)
			}
		}
	}
	return slots
}
