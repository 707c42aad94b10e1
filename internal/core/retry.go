package core

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// Retry makes the target's failed and cancelled tasks wait again, with those that were cancelled for their sake.
func (c *Core) Retry(request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	if known, isRepeated := c.answers.find(request.Request); isRepeated {
		return &pb.ChangeResponse{Job: known.subject, Tasks: known.tasks}, nil
	}
	target, err := c.findChanged(request)
	if err != nil {
		return nil, err
	}
	j := target.job
	if j.cluster != nil {
		return nil, fmt.Errorf("job %d is a cluster: start a new one, or use `muster cluster scale` for more workers", j.id)
	}
	if err := j.checkDependencies(j.after); err != nil {
		return nil, err
	}
	slots := target.retriable()
	if !target.isWholeJob() {
		g := j.groupOf(target.span.Start)
		if err := g.checkDependencies(); err != nil && target.isWithin(g) {
			return nil, err
		}
		if err := g.checkItem(target.span.Start); err != nil && target.isOneTask() {
			return nil, err
		}
		slots.AddAll(g.cancelledForSakeOf(slots))
	}
	c.retryWithDependents(j, slots, request.Request)
	return &pb.ChangeResponse{Job: j.id, Tasks: int64(slots.Len())}, nil
}

func (j *job) checkDependencies(after []*job) error {
	for _, earlier := range after {
		if earlier.endedWithoutSuccess() {
			return fmt.Errorf("job %d depends on job %d, which did not succeed: retry that one first", j.id, earlier.id)
		}
	}
	return nil
}

func (g *group) checkDependencies() error {
	for _, earlier := range g.after {
		if earlier.endedWithoutSuccess() {
			return fmt.Errorf("it depends on task %s, which did not succeed: retry %d.%[1]s, or the whole job",
				earlier.spec.Name, g.job.id)
		}
	}
	return nil
}

// retriable lists the tasks that run again when the user names these. What the user has cancelled is among them only if
// that was by the same name, or by a wider one.
func (j *job) retriable(named ranges.Span) (slots ranges.Set) {
	var withheld ranges.Set
	for _, c := range j.userCancellations {
		isAsWide := c.named.Within(named).Len() == named.Len()
		if !isAsWide {
			withheld.AddAll(c.slots)
		}
	}
	isRetriable := func(slot uint32) bool {
		phase := j.phaseOf(slot)
		return phase == phaseFailed || phase == phaseCancelled && !withheld.Contains(slot)
	}
	for g, span := range j.byGroup(ranges.Set{named}) {
		if g.tasks[failed]+g.tasks[cancelled] > 0 {
			slots.AddAll(slotsWhere(ranges.Set{span}, isRetriable))
		}
	}
	return slots
}

// cancelledFor lists the tasks in scope that are cancelled for that cause, and not by the user as well.
func (j *job) cancelledFor(cause pb.CancelCause, scope ranges.Set) (slots ranges.Set) {
	for g, span := range j.byGroup(scope) {
		for _, c := range g.cancellations {
			if c.cause == cause {
				slots.AddAll(c.slots.Within(span))
			}
		}
	}
	slots.RemoveAll(j.cancelledByUser())
	// One that was told to end may have succeeded all the same, or not have ended yet.
	return slotsWhere(slots, func(slot uint32) bool { return j.phaseOf(slot) == phaseCancelled })
}

// cancelledForSakeOf lists what the group's tasks that are to be retried have kept from running in their job.
func (g *group) cancelledForSakeOf(retried ranges.Set) ranges.Set {
	if len(retried) == 0 {
		return nil
	}
	j := g.job
	slots := j.cancelledFor(byDependency, g.keptWaitingBy(retried))
	failures := slotsWhere(retried, func(slot uint32) bool { return j.phaseOf(slot) == phaseFailed }).Len()
	fallsBelowLimit := failures > 0 && j.tasks[failed]-int64(failures) < int64(j.spec.MaxFails)
	if fallsBelowLimit {
		slots.AddAll(j.cancelledFor(byMaxFails, j.allSlots()))
	}
	return slots
}

// keptWaitingBy returns the slots of the group's job that wait for some of its tasks, directly or through others.
func (g *group) keptWaitingBy(slots ranges.Set) (waiting ranges.Set) {
	reach := func(later ranges.Set) (added ranges.Set) {
		for _, span := range later {
			fresh := ranges.Set{span}
			fresh.RemoveAll(waiting.Within(span))
			added.AddAll(fresh)
		}
		waiting.AddAll(added)
		return added
	}
	for pending := []ranges.Set{slots}; len(pending) > 0; pending = pending[1:] {
		for earlier, span := range g.job.byGroup(pending[0]) {
			for _, later := range earlier.dependents {
				if later.blockers > 0 {
					pending = append(pending, reach(ranges.Set{later.span}))
				}
			}
			for _, l := range earlier.links {
				if l.later.job == g.job {
					pending = append(pending, reach(l.after(ranges.Set{span})))
				}
			}
		}
	}
	return waiting
}

// retryWithDependents also retries what was cancelled in later jobs because this one had not succeeded.
func (c *Core) retryWithDependents(j *job, slots ranges.Set, request string) {
	c.retry(j, slots, request)
	for retried := []*job{j}; len(retried) > 0; retried = retried[1:] {
		blocked := slices.DeleteFunc(slices.Clone(retried[0].dependents), func(later *job) bool { return later.blockers == 0 })
		for _, dependent := range append(blocked, retried[0].laterSteps()...) {
			if dependent.cluster != nil || slices.ContainsFunc(dependent.after, (*job).endedWithoutSuccess) {
				continue
			}
			if skipped := dependent.cancelledFor(byDependency, dependent.allSlots()); len(skipped) > 0 {
				c.retry(dependent, skipped, "")
				retried = append(retried, dependent)
			}
		}
	}
}

func (c *Core) retry(j *job, slots ranges.Set, request string) {
	if len(slots) == 0 {
		return
	}
	c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_TasksRetried{TasksRetried: &pb.TasksRetried{Tasks: slots.Of(j.id)}}})
	// A retried task may also depend on one that stays failed.
	for _, g := range j.groups {
		if g.endedWithoutSuccess() {
			c.failedGroups = append(c.failedGroups, g)
		}
		c.noteUnsuccessfulBefore(g)
	}
	c.cancelDependents()
}

func (c *Core) applyTasksRetried(fact *pb.Fact, retried *pb.TasksRetried) error {
	j, err := numbered(c.jobs, "job", retried.Tasks.GetJob())
	if err != nil {
		return err
	}
	slots := ranges.From(retried.Tasks)
	for g, some := range j.setsByGroup(slots) {
		failures := 0
		for _, span := range some {
			failures += j.ledger.startAfresh(span)
		}
		g.clearCancellation(some...)
		g.addUnplaced(some...)
		c.move(g, failures, failed, waiting, fact.Time)
		c.move(g, some.Len()-failures, cancelled, waiting, fact.Time)
		c.recount(g)
	}
	for i := range j.userCancellations {
		j.userCancellations[i].slots.RemoveAll(slots)
	}
	j.droppingOutput.RemoveAll(slots)
	j.collection.round++
	c.answers.remember(fact, answer{subject: j.id, tasks: int64(slots.Len()), isResumed: true})
	return nil
}

// startAfresh gives finished tasks all their retries back, and returns how many of them had failed.
func (l *ledger) startAfresh(span ranges.Span) (failures int) {
	for slot := span.Start; slot < span.End; slot++ {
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
