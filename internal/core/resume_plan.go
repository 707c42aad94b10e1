package core

import (
	"cmp"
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
	p.isEdit = !option.SameWork(old.spec, next) || old.hasManyDemands() || c.hasLostSharedFile(old, request) ||
		!slices.Equal(old.awaitsEach, p.next.AfterEach) || !slices.Equal(old.awaitsAny, p.next.AfterAny) ||
		old.spec.IfFailed != next.IfFailed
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
	return p, c.checkAtMostOnce(old, p)
}

// hasManyDemands is true of a job whose records might not be able to number those of another revision.
func (j *job) hasManyDemands() bool {
	return slices.ContainsFunc(j.groups, func(g *group) bool { return len(g.demands) > mostDemands/2 })
}

// hasLostSharedFile is true of a job that has no task left whose end would write such a file anew. An edit's do.
func (c *Core) hasLostSharedFile(j *job, request *pb.SubmitRequest) bool {
	isAnothers := func(path string) bool { return cmp.Or(c.fileOwners[path], j) != j }
	return j.state() == succeeded && (request.LacksSharedFile || slices.ContainsFunc(spec.SharedFiles(j.spec), isAnothers))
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

// checkAtMostOnce refuses to run such a task again.
func (c *Core) checkAtMostOnce(old *job, p *resumePlan) error {
	for number, group := range p.next.Spec.Groups {
		if !group.Template.AtMostOnce {
			continue
		}
		repeated := c.repeatedIn(old, p, number)
		if len(repeated) == 0 {
			continue
		}
		slot := repeated[0].Start
		why := slices.IndexFunc(p.reruns, func(r *pb.Rerun) bool { return ranges.From(r.Tasks).Contains(slot) })
		return fmt.Errorf("task %d has run, and is at-most-once, but %s: to run it again, resume without at-most-once",
			p.flow.Index(slot), p.reruns[why].Reason)
	}
	return nil
}

// repeatedIn finds the tasks of a step that the plan runs, and whose work has had an attempt in any form of the job.
func (c *Core) repeatedIn(old *job, p *resumePlan, number int) ranges.Set {
	span := p.flow.Span(number)
	runs := p.runs.Within(span)
	if !p.isEdit {
		return old.slotsIn(phaseSucceeded, runs)
	}
	runs = slices.Clone(runs)
	runs.RemoveAll(p.continuing)
	tried := map[spec.Print]bool{}
	for _, j := range c.lineage(old) {
		for number, g := range j.groups {
			for i, work := range spec.Prints(j.spec, j.id, j.layout, number) {
				tried[work] = tried[work] || j.ledger.peek(g.span.Start+uint32(i)).hasResult()
			}
		}
	}
	prints := spec.Prints(p.next.Spec, p.next.Job, p.flow.Layout, number)
	return slotsWhere(runs, func(slot uint32) bool { return tried[prints[slot-span.Start]] })
}

// lineage has a job and those that it is an edit of, newest first.
func (c *Core) lineage(j *job) []*job {
	all := []*job{j}
	for j.replaces != 0 && !c.jobs[j.replaces-1].isForgotten {
		j = c.jobs[j.replaces-1]
		all = append(all, j)
	}
	return all
}
