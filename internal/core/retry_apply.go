package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func (c *Core) applyTasksRetried(fact *pb.Fact, retried *pb.TasksRetried) error {
	j, err := numbered(c.jobs, "job", retried.Tasks.GetJob())
	if err != nil {
		return err
	}
	if err := c.applyAmendment(j, retried); err != nil {
		return err
	}
	slots := ranges.From(retried.Tasks)
	c.ends.noteRetry(j, slots)
	successes := j.slotsIn(phaseSucceeded, slots)
	c.outdateLaterJobs(j, successes)
	for g, some := range j.setsByGroup(slots) {
		undone := successes.Within(g.span)
		for i := 0; i < len(g.links) && len(undone) > 0; i++ {
			g.links[i].noteReruns(undone)
			c.recount(g.links[i].later)
		}
		if retried.AsWritten && g.variety != nil {
			g.variety.dropAmendments(some)
		}
		failures := j.ledger.startAfresh(some)
		g.clearCancellation(some...)
		g.addUnplaced(some...)
		c.move(g, undone.Len(), succeeded, waiting, fact.Time)
		c.move(g, failures, failed, waiting, fact.Time)
		c.move(g, some.Len()-undone.Len()-failures, cancelled, waiting, fact.Time)
		c.recount(g)
	}
	for i := range j.userCancellations {
		j.userCancellations[i].slots.RemoveAll(slots)
	}
	j.droppingOutput.RemoveAll(slots)
	for i := 0; i < len(j.amendments) && retried.AsWritten; i++ {
		j.amendments[i].Slots.RemoveAll(slots)
	}
	if retried.Amendment != nil {
		j.amendments = append(j.amendments, PastAmendment{ranges.From(retried.Amended), retried.Amendment})
	}
	j.outdated.RemoveAll(slots)
	j.overwritten.RemoveAll(slots)
	j.collection.round++
	c.answers.remember(fact, answer{subject: j.id, tasks: int64(slots.Len()), isResumed: true})
	return nil
}

func (c *Core) applyAmendment(j *job, retried *pb.TasksRetried) (err error) {
	for g, some := range j.setsByGroup(ranges.From(retried.Amended)) {
		g.byDemand(some, func(d *demand, slots ranges.Set) {
			template, fault := spec.Amended(d.template, retried.Amendment)
			if fault != nil {
				err = fault
				return
			}
			amended := c.demandFor(g, template)
			for slot := range slots.All() {
				g.setDemand(slot, amended)
			}
			g.variety.amended.AddAll(slots)
		})
	}
	return err
}

// outdateLaterJobs marks the tasks of other jobs that have begun after some which are about to run again. A retry stays
// within its job, so it is their resume that runs those.
func (c *Core) outdateLaterJobs(j *job, successes ranges.Set) {
	outdate := func(later *job, slots ranges.Set) {
		hasBegun := func(slot uint32) bool { return later.ledger.peek(slot).phase != phaseUnplaced }
		if len(later.ledger.pages) > 0 {
			later.outdated.AddAll(slotsWhere(slots, hasBegun))
		}
	}
	whole := j.followers
	if len(successes) > 0 {
		whole = slices.Concat(whole, j.dependents)
	}
	for _, later := range whole {
		outdate(later, later.allSlots())
	}
	for g, some := range j.setsByGroup(successes) {
		for _, l := range g.links {
			if l.later.job != j {
				outdate(l.later.job, l.after(some))
			}
		}
	}
}

// startAfresh gives finished tasks all their retries back, and returns how many of them had failed.
func (l *ledger) startAfresh(slots ranges.Set) (failures int) {
	for slot := range slots.All() {
		r := l.peek(slot)
		if r.phase == phaseFailed {
			failures++
		}
		if r.attempts > 0 {
			l.reset(slot)
			*l.at(slot) = record{attempts: r.attempts}
		}
	}
	return failures
}
