package core

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// Retry makes the target's failed and cancelled tasks wait again, with those that were cancelled for their sake.
func (c *Core) Retry(request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	if known, repeated := c.answers[request.Request]; repeated {
		return &pb.ChangeResponse{Job: known.subject, Tasks: known.tasks}, nil
	}
	target, err := c.Find(request.Target)
	if err != nil {
		return nil, err
	}
	j := target.job
	if j.cluster != nil {
		return nil, fmt.Errorf("job %d is a cluster: start a new one, or use `muster cluster scale` for more workers", j.id)
	}
	if err := j.checkAfter(j.after); err != nil {
		return nil, err
	}
	slots := j.revivable(target.span, true)
	if target.part != "" {
		g := j.groupOf(target.span.Start)
		if err := g.checkAfter(); err != nil {
			return nil, err
		}
		slots = union(slots, j.cancelledForSakeOf(g, slots))
	}
	c.revive(j, slots, request.Request)
	return &pb.ChangeResponse{Job: j.id, Tasks: int64(slots.Len())}, nil
}

func (j *job) checkAfter(after []*job) error {
	for _, earlier := range after {
		if earlier.endedBadly() {
			return fmt.Errorf("job %d depends on job %d, which did not succeed: retry that one first", j.id, earlier.id)
		}
	}
	return nil
}

func (g *group) checkAfter() error {
	for _, earlier := range g.after {
		if earlier.tasks.endedBadly() {
			return fmt.Errorf("it depends on task %s, which did not succeed: retry %d.%[1]s, or the whole job", earlier.spec.Name, g.job.id)
		}
	}
	return nil
}

func union(a, b ranges.Set) ranges.Set {
	for _, span := range b {
		a.Add(span)
	}
	return a
}

// revivable lists the tasks that run again when the user names these. What the user has cancelled is among them only if that
// was by the same name, or by a wider one. Only an explicit retry may repeat an at-most-once task that has had its attempt.
func (j *job) revivable(named ranges.Span, explicit bool) ranges.Set {
	var withheld ranges.Set
	for _, byUser := range j.userCancellations {
		if named.Start < byUser.named.Start || named.End > byUser.named.End {
			withheld = union(withheld, byUser.slots)
		}
	}
	return j.slotsWhere(ranges.Set{named}, func(g *group, slot uint32) bool {
		spent := g.spec.Template.AtMostOnce && !explicit && j.ledger.peek(slot).outcome != 0
		state := j.stateOf(slot)
		return !spent && (state == failed || state == cancelled && !withheld.Contains(slot))
	})
}

// slotsWhere looks only at groups in which some tasks have failed or are cancelled.
func (j *job) slotsWhere(scope ranges.Set, holds func(*group, uint32) bool) (slots ranges.Set) {
	for g, part := range j.parts(scope) {
		if g.tasks[failed]+g.tasks[cancelled] == 0 {
			continue
		}
		for slot := part.Start; slot < part.End; slot++ {
			if holds(g, slot) {
				slots.Add(ranges.One(slot))
			}
		}
	}
	return slots
}

// cancelledBy lists the tasks in scope that are cancelled for that cause, and that the user has not cancelled as well.
func (j *job) cancelledBy(cause pb.CancelCause, scope ranges.Set) ranges.Set {
	var slots ranges.Set
	for _, cancellation := range j.cancellations {
		for _, span := range cancellation.slots {
			if cancellation.cause == cause {
				slots.Add(span)
			} else {
				slots.Remove(span)
			}
		}
	}
	for _, byUser := range j.userCancellations {
		for _, span := range byUser.slots {
			slots.Remove(span)
		}
	}
	return j.slotsWhere(scope, func(_ *group, slot uint32) bool { return slots.Contains(slot) && j.stateOf(slot) == cancelled })
}

// cancelledForSakeOf lists what some of a group's tasks have kept from running in their own job.
func (j *job) cancelledForSakeOf(g *group, revived ranges.Set) ranges.Set {
	if len(revived) == 0 {
		return nil
	}
	later := downstream([]*group{g}, func(later *group) bool { return later.blockers > 0 })
	slots := j.cancelledBy(pb.CancelCause_CANCEL_CAUSE_DEPENDENCY, later)
	revivedFailures := j.slotsWhere(revived, func(_ *group, slot uint32) bool { return j.stateOf(slot) == failed }).Len()
	if revivedFailures > 0 && j.tasks[failed]-int64(revivedFailures) < int64(j.spec.MaxFails) {
		slots = union(slots, j.cancelledBy(pb.CancelCause_CANCEL_CAUSE_MAX_FAILS, ranges.Set{j.all()}))
	}
	return slots
}

// revive makes tasks wait again, and then those of later jobs that were cancelled because this one had not succeeded.
func (c *Core) revive(j *job, slots ranges.Set, request string) {
	c.retry(j, slots, request)
	for revived := []*job{j}; len(revived) > 0; revived = revived[1:] {
		for _, later := range revived[0].dependents {
			if later.cluster != nil || later.checkAfter(later.after) != nil {
				continue
			}
			skipped := later.cancelledBy(pb.CancelCause_CANCEL_CAUSE_DEPENDENCY, ranges.Set{later.all()})
			if len(skipped) > 0 && later.blockers > 0 {
				c.retry(later, skipped, "")
				revived = append(revived, later)
			}
		}
	}
}

func (c *Core) retry(j *job, slots ranges.Set, request string) {
	if len(slots) == 0 {
		return
	}
	c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_TasksRetried{TasksRetried: &pb.TasksRetried{Tasks: slots.Of(j.id)}}})
	// A revived task may also depend on one that stays failed.
	for _, g := range j.groups {
		if g.tasks.endedBadly() {
			c.doomedGroups = append(c.doomedGroups, g)
		}
	}
	c.cancelDoomed()
}

func (c *Core) applyTasksRetried(fact *pb.Fact, retried *pb.TasksRetried) error {
	j, err := numbered(c.jobs, "job", retried.Tasks.GetJob())
	if err != nil {
		return err
	}
	slots := ranges.From(retried.Tasks)
	for g, part := range j.parts(slots) {
		hadFailed := 0
		for slot := part.Start; slot < part.End; slot++ {
			r := j.ledger.peek(slot)
			if r.is(failed) {
				hadFailed++
			}
			if r.attempts > 0 {
				j.ledger.reset(slot)
				*j.ledger.at(slot) = record{attempts: r.attempts}
			}
		}
		for i := range j.userCancellations {
			j.userCancellations[i].slots.Remove(part)
		}
		j.droppingOutput.Remove(part)
		g.unplaced.Add(part)
		c.move(g, hadFailed, failed, waiting, fact.Time)
		c.move(g, part.Len()-hadFailed, cancelled, waiting, fact.Time)
		c.offer(g)
	}
	j.collection.round++
	c.remember(fact, answer{subject: j.id, tasks: int64(slots.Len()), resumed: true})
	return nil
}
