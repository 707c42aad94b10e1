package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

type cancellation struct {
	slots  ranges.Set
	cause  pb.CancelCause
	reason string
}

// A userCancellation is what the user has named, and which of those tasks have not been retried since.
type userCancellation struct {
	named ranges.Span
	slots ranges.Set
}

const userCancelReason = "cancelled by the user"

func unneeded(reason string) *pb.TasksCancelled {
	return &pb.TasksCancelled{Cause: pb.CancelCause_CANCEL_CAUSE_UNNEEDED, Reason: reason}
}

func dependencyFailed(dependency string) *pb.TasksCancelled {
	return &pb.TasksCancelled{Cause: pb.CancelCause_CANCEL_CAUSE_DEPENDENCY, Reason: fmt.Sprintf("depends on %s, which did not succeed", dependency)}
}

// causeOf also reads format 1, which stored only the sentence.
func causeOf(cancel *pb.TasksCancelled) pb.CancelCause {
	switch {
	case cancel.Cause != pb.CancelCause_CANCEL_CAUSE_UNSPECIFIED:
		return cancel.Cause
	case cancel.Reason == "cancelled by the user":
		return pb.CancelCause_CANCEL_CAUSE_USER
	case strings.HasPrefix(cancel.Reason, "depends on "):
		return pb.CancelCause_CANCEL_CAUSE_DEPENDENCY
	case strings.HasPrefix(cancel.Reason, "the job reached its limit "):
		return pb.CancelCause_CANCEL_CAUSE_MAX_FAILS
	}
	return pb.CancelCause_CANCEL_CAUSE_UNNEEDED
}

// Cancel cancels the target's unfinished tasks, and what depends on them.
func (c *Core) Cancel(request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	if known, repeated := c.answers[request.Request]; repeated {
		return &pb.ChangeResponse{Job: known.subject, Tasks: known.tasks}, nil
	}
	target, err := c.Find(request.Target)
	if err != nil {
		return nil, err
	}
	// A cluster cannot go on without its head.
	if target.job.cluster != nil && target.span.Start == 0 {
		target.span = target.job.all()
	}
	slots := ranges.Set{target.span}
	why := &pb.TasksCancelled{
		Cause: pb.CancelCause_CANCEL_CAUSE_USER, Reason: userCancelReason, DropsOutput: c.hold != "",
		Named: &pb.SlotSpan{Start: target.span.Start, End: target.span.End},
	}
	if request.Unplaced {
		slots, why = nil, unneeded("no longer needed")
		for g, part := range target.job.parts(ranges.Set{target.span}) {
			slots = append(slots, g.unplaced.Within(part)...)
		}
	}
	n := c.cancel(target.job, slots, why, request.Request)
	c.cancelDoomed()
	return &pb.ChangeResponse{Job: target.job.id, Tasks: int64(n)}, nil
}

// cancel completes why with the tasks that it affects, and returns how many those are.
func (c *Core) cancel(j *job, slots ranges.Set, why *pb.TasksCancelled, request string) int {
	var affected ranges.Set
	for g, part := range j.parts(slots) {
		for _, span := range g.unplaced.Within(part) {
			affected.Add(span)
		}
	}
	for n, held := range c.holders(j, slots) {
		var fresh ranges.Set
		for slot := range held.All() {
			if !j.ledger.peek(slot).cancelling || why.DropsOutput {
				fresh.Add(ranges.One(slot))
				affected.Add(ranges.One(slot))
			}
		}
		if len(fresh) > 0 {
			c.order(n.session, &pb.Order{Kind: &pb.Order_Cancel{Cancel: fresh.Of(j.id)}})
		}
	}
	gangs := j.gangsAmong(slots)
	for _, placed := range gangs {
		if !placed.record().cancelling || why.DropsOutput {
			affected.Add(ranges.One(placed.slot))
		}
	}
	// What is cancelled already for another's sake is not to come back either.
	if len(affected) > 0 || why.Named != nil && j.tasks[cancelled] > 0 {
		why.Tasks = affected.Of(j.id)
		c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_TasksCancelled{TasksCancelled: why}})
	}
	for _, placed := range gangs {
		if placed.present > 0 {
			c.advance(placed)
		}
	}
	return affected.Len()
}

// holders returns, by node, those of the slots that a node holds.
func (c *Core) holders(j *job, slots ranges.Set) map[*node]ranges.Set {
	anyHeld := false
	for g := range j.parts(slots) {
		anyHeld = anyHeld || g.held > 0
	}
	if !anyHeld {
		return nil
	}
	holders := map[*node]ranges.Set{}
	for _, n := range c.liveNodes {
		held := n.heldWhere(func(task taskKey, _ *group) bool { return task.job == j.id && slots.Contains(task.slot) })
		if len(held) > 0 {
			holders[n] = held[j.id]
		}
	}
	return holders
}

func (c *Core) applyTasksCancelled(fact *pb.Fact, cancel *pb.TasksCancelled) error {
	j, err := numbered(c.jobs, "job", cancel.Tasks.GetJob())
	if err != nil {
		return err
	}
	slots := ranges.From(cancel.Tasks)
	j.noteCancellation(cancel)
	for _, held := range c.holders(j, slots) {
		for slot := range held.All() {
			j.ledger.at(slot).cancelling = true
		}
	}
	for _, placed := range j.gangsAmong(slots) {
		placed.record().cancelling = true
	}
	for g, part := range j.parts(slots) {
		c.move(g, g.unplaced.Remove(part), waiting, cancelled, fact.Time)
	}
	c.remember(fact, answer{subject: j.id, tasks: int64(slots.Len())})
	return nil
}

func (j *job) noteCancellation(cancel *pb.TasksCancelled) {
	slots, cause := ranges.From(cancel.Tasks), causeOf(cancel)
	j.cancellations = append(j.cancellations, cancellation{slots, cause, cancel.Reason})
	if cancel.DropsOutput {
		j.droppingOutput = union(j.droppingOutput, slots)
	}
	switch {
	case cancel.Named != nil:
		named := ranges.Span{Start: cancel.Named.Start, End: cancel.Named.End}
		j.userCancellations = append(j.userCancellations, userCancellation{named, ranges.Set{named}})
	case cause == pb.CancelCause_CANCEL_CAUSE_USER && !cancel.DropsOutput:
		j.userCancellations = append(j.userCancellations, userCancellation{j.all(), slices.Clone(slots)})
	}
}

// cancelDoomed cancels what depends on groups and jobs that have ended without success.
func (c *Core) cancelDoomed() {
	for len(c.doomedGroups)+len(c.doomedJobs) > 0 {
		groups, jobs := c.doomedGroups, c.doomedJobs
		c.doomedGroups, c.doomedJobs = nil, nil
		for _, g := range groups {
			doomed := downstream([]*group{g}, func(later *group) bool { return later.tasks.unfinished() > 0 })
			c.cancel(g.job, doomed, dependencyFailed("task "+g.spec.Name), "")
		}
		for _, j := range jobs {
			for _, dependent := range j.dependents {
				c.cancel(dependent, ranges.Set{dependent.all()}, dependencyFailed(fmt.Sprint("job ", j.id)), "")
			}
		}
	}
}

// downstream returns the slots of the groups that depend on the roots, as far as follow allows.
func downstream(roots []*group, follow func(*group) bool) ranges.Set {
	seen := map[*group]bool{}
	var spans []ranges.Span
	for len(roots) > 0 {
		g := roots[0]
		roots = roots[1:]
		for _, later := range g.dependents {
			if !seen[later] && follow(later) {
				seen[later] = true
				roots, spans = append(roots, later), append(spans, later.span)
			}
		}
	}
	slices.SortFunc(spans, func(a, b ranges.Span) int { return cmp.Compare(a.Start, b.Start) })
	var slots ranges.Set
	for _, span := range spans {
		slots.Add(span)
	}
	return slots
}
