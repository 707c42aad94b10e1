package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Retry makes the target's failed and cancelled tasks wait again, with those that were cancelled for their sake. What
// has run after any of them runs again too.
func (c *Core) Retry(request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	if known, isRepeated := c.answers.find(request.Request); isRepeated {
		return &pb.ChangeResponse{Job: known.subject, Tasks: known.tasks, Cursor: c.outputEnd, MayReachFurther: true}, nil
	}
	target, err := c.findChanged(request)
	if err != nil {
		return nil, err
	}
	j := target.job
	if err := c.checkRetry(target, request); err != nil {
		return nil, err
	}
	slots := target.retriable()
	if request.Succeeded {
		slots.AddAll(j.slotsIn(phaseSucceeded, target.slots()))
	}
	retried := &pb.TasksRetried{}
	if err := j.amend(retried, slots, request.Amendment); err != nil {
		return nil, err
	}
	if !target.isWholeJob() {
		slots.AddAll(j.groupOf(target.span.Start).cancelledForSakeOf(slots))
	}
	if len(j.groups) > 1 {
		later := spec.NewFlow(j.spec).Later(slots)
		if err := j.checkNotUnderWay(later); err != nil {
			return nil, err
		}
		slots.AddAll(j.slotsIn(phaseSucceeded, later))
		slots.AddAll(j.slotsIn(phaseFailed, later))
		slots.AddAll(j.cancelledFor(byDependency, later))
	}
	if request.Own && len(slots) > 0 {
		c.takeOn(j)
	}
	retried.Tasks = slots.Of(j.id)
	c.retryWithDependents(j, retried, request.Request)
	return &pb.ChangeResponse{
		Job: j.id, Tasks: int64(slots.Len()), Cursor: c.outputEnd, MayReachFurther: j.hasLaterWork(),
	}, nil
}

func (c *Core) checkRetry(target Target, request *pb.ChangeRequest) error {
	j := target.job
	switch {
	case j.cluster != nil:
		return fmt.Errorf("job %d is a cluster: start a new one, or use `muster cluster scale` for more workers", j.id)
	case j.replacedBy != 0:
		return fmt.Errorf("job %d has been edited, and job %d has taken its place: retry that one", j.id, j.replacedBy)
	case request.Own && !c.runs(j) && j.onNodes() > 0:
		return errMayStillRun(j)
	}
	if err := j.checkDependencies(j.after); err != nil || target.isWholeJob() {
		return err
	}
	g := j.groupOf(target.span.Start)
	if err := g.checkDependencies(); err != nil && target.isWithin(g) {
		return err
	}
	if target.isOneTask() {
		return g.checkItem(target.span.Start)
	}
	return nil
}

// slotsIn takes a phase that only a task with a record has.
func (j *job) slotsIn(wanted phase, among ranges.Set) (slots ranges.Set) {
	for g, span := range j.byGroup(among) {
		if g.tasks[wanted.state()] > 0 {
			slots.AddAll(slotsWhere(ranges.Set{span}, func(slot uint32) bool { return j.ledger.peek(slot).phase == wanted }))
		}
	}
	return slots
}

// checkNotUnderWay refuses to run tasks again while one that comes after them is at work on what they had made.
func (j *job) checkNotUnderWay(later ranges.Set) error {
	for g, span := range j.byGroup(later) {
		for slot := span.Start; slot < span.End && g.held > 0; slot++ {
			if phase := j.ledger.peek(slot).phase; phase != phaseUnplaced && !phase.isFinal() {
				return fmt.Errorf("task %d.%s is running, and comes after what would run again: wait for it, or cancel it",
					j.id, j.layout.Name(slot))
			}
		}
	}
	return nil
}

// amend gives a retry its new requests and variables, which may be nil. They are not for the tasks that only come back
// with another.
func (j *job) amend(retried *pb.TasksRetried, named ranges.Set, amendment *pb.Amendment) (err error) {
	if amendment == nil {
		return nil
	}
	slots := slices.Clone(named)
	slots.RemoveAll(j.cancelledFor(byDependency, named))
	retried.Amendment, retried.Amended = amendment, slots.Of(j.id)
	for g, some := range j.setsByGroup(slots) {
		if len(g.demands) > mostDemands/2 {
			return fmt.Errorf("job %d has had too many different requests: resume it with the new ones", j.id)
		}
		g.byDemand(some, func(d *demand, _ ranges.Set) {
			err = cmp.Or(err, spec.CheckAmendment(d.template, g.spec.Items, amendment))
		})
	}
	return err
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
func (c *Core) retryWithDependents(j *job, first *pb.TasksRetried, request string) {
	c.retry(j, first, request)
	for retried := []*job{j}; len(retried) > 0; retried = retried[1:] {
		earlier := retried[0]
		blocked := slices.DeleteFunc(slices.Clone(earlier.dependents), func(later *job) bool { return later.blockers == 0 })
		for _, dependent := range append(blocked, earlier.laterSteps()...) {
			isOver := dependent.cluster != nil || dependent.replacedBy != 0
			if isOver || slices.ContainsFunc(dependent.after, (*job).endedWithoutSuccess) {
				continue
			}
			if skipped := dependent.cancelledFor(byDependency, dependent.allSlots()); len(skipped) > 0 {
				c.retry(dependent, &pb.TasksRetried{Tasks: skipped.Of(dependent.id)}, "")
				retried = append(retried, dependent)
			}
		}
	}
}

func (c *Core) retry(j *job, retried *pb.TasksRetried, request string) {
	if len(retried.Tasks.Spans) == 0 {
		return
	}
	c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_TasksRetried{TasksRetried: retried}})
	// A retried task may also depend on one that stays failed.
	for _, g := range j.groups {
		if g.endedWithoutSuccess() {
			c.failedGroups = append(c.failedGroups, g)
		}
		c.noteUnsuccessfulBefore(g)
	}
	c.cancelDependents()
}
