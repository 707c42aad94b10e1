package core

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/ranges"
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
	j, scope := target.job, ranges.Set{target.span}
	if j.cluster != nil {
		return nil, fmt.Errorf("job %d is a cluster: start a new one, or use `muster cluster scale` for more workers", j.id)
	}
	if err := j.checkAfter(); err != nil {
		return nil, err
	}
	if target.part != "" {
		g := j.groupOf(target.span.Start)
		for _, earlier := range g.after {
			if earlier.tasks.endedBadly() {
				return nil, fmt.Errorf("it depends on task %s, which did not succeed: retry %d.%s, or the whole job",
					earlier.spec.Name, j.id, earlier.spec.Name)
			}
		}
		scope = downstream([]*group{g}, func(later *group) bool { return later.blockers > 0 })
		scope.Add(target.span)
	}
	slots := j.unsuccessful(scope, true)
	c.retry(j, slots, request.Request)
	for revived := []*job{j}; len(revived) > 0; revived = revived[1:] {
		for _, later := range revived[0].dependents {
			if later.endedBadly() && later.cluster == nil && later.checkAfter() == nil && later.cancelReason(0) == revived[0].letDown() {
				c.retry(later, later.unsuccessful(ranges.Set{later.all()}, true), "")
				revived = append(revived, later)
			}
		}
	}
	return &pb.ChangeResponse{Job: j.id, Tasks: int64(slots.Len())}, nil
}

func (j *job) checkAfter() error {
	for _, earlier := range j.after {
		if earlier.endedBadly() {
			return fmt.Errorf("job %d depends on job %d, which did not succeed: retry that one first", j.id, earlier.id)
		}
	}
	return nil
}

// unsuccessful lists the failed and cancelled tasks in scope. Only an explicit retry may repeat an at-most-once
// task that has had its attempt.
func (j *job) unsuccessful(scope ranges.Set, explicit bool) ranges.Set {
	var slots ranges.Set
	for g, part := range j.parts(scope) {
		if g.tasks[failed]+g.tasks[cancelled] == 0 {
			continue
		}
		for slot := part.Start; slot < part.End; slot++ {
			spent := g.spec.Template.AtMostOnce && !explicit && j.ledger.peek(slot).outcome != 0
			if state := j.stateOf(slot); (state == failed || state == cancelled) && !spent {
				slots.Add(ranges.One(slot))
			}
		}
	}
	return slots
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
				j.ledger.at(slot).failures, j.ledger.at(slot).losses = 0, 0
			}
		}
		g.unplaced.Add(part)
		c.move(g, hadFailed, failed, waiting, fact.Time)
		c.move(g, part.Len()-hadFailed, cancelled, waiting, fact.Time)
		c.offer(g)
	}
	c.remember(fact, answer{subject: j.id, tasks: int64(slots.Len()), resumed: true})
	return nil
}
