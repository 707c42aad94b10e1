package core

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

const (
	byUser       = pb.CancelCause_CANCEL_CAUSE_USER
	byDependency = pb.CancelCause_CANCEL_CAUSE_DEPENDENCY
	byMaxFails   = pb.CancelCause_CANCEL_CAUSE_MAX_FAILS
	asUnneeded   = pb.CancelCause_CANCEL_CAUSE_UNNEEDED
)

// A cancellation is those tasks of a group that have been cancelled alike, and have not been retried since. A task is
// in at most one. Decisions go by its cause, and its reason is only shown.
type cancellation struct {
	slots  ranges.Set
	cause  pb.CancelCause
	reason string
}

// A userCancellation is what the user has named, and which of those tasks have not been retried since. It includes
// tasks that had already been cancelled for another cause.
type userCancellation struct {
	named ranges.Set
	slots ranges.Set
}

func because(cause pb.CancelCause, reason string) *pb.TasksCancelled {
	return &pb.TasksCancelled{Cause: cause, Reason: reason}
}

func dependencyFailed(dependency string) *pb.TasksCancelled {
	return because(byDependency, fmt.Sprintf("depends on %s, which did not succeed", dependency))
}

// causeOf also reads format 1, which stored only the sentence.
func causeOf(cancel *pb.TasksCancelled) pb.CancelCause {
	switch {
	case cancel.Cause != pb.CancelCause_CANCEL_CAUSE_UNSPECIFIED:
		return cancel.Cause
	case cancel.Reason == "cancelled by the user":
		return byUser
	case strings.HasPrefix(cancel.Reason, "depends on "):
		return byDependency
	case strings.HasPrefix(cancel.Reason, "the job reached its limit "):
		return byMaxFails
	}
	return asUnneeded
}

// Cancel cancels the target's unfinished tasks, and what depends on them.
func (c *Core) Cancel(request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	if known, isRepeated := c.answers.find(request.Request); isRepeated {
		return &pb.ChangeResponse{Job: known.subject, Tasks: known.tasks, MayReachFurther: true}, nil
	}
	target, err := c.findChanged(request)
	if err != nil {
		return nil, err
	}
	j := target.job
	// A cluster cannot go on without its head.
	if j.cluster != nil && target.chosen.Contains(headSlot) {
		target = target.listing(j.allSlots())
	}
	var count int
	if request.Unplaced {
		count = c.cancel(j, j.unplacedAmong(target.slots()), because(asUnneeded, "no longer needed"), request.Request)
	} else {
		why := because(byUser, "cancelled by the user")
		why.Named = target.slots().Of(j.id).Spans
		why.DropsOutput = c.isOnHold()
		count = c.cancel(j, target.slots(), why, request.Request)
	}
	c.cancelDependents()
	return &pb.ChangeResponse{Job: j.id, Tasks: int64(count), MayReachFurther: j.hasLaterWork()}, nil
}

func (j *job) unplacedAmong(slots ranges.Set) (unplaced ranges.Set) {
	for g, span := range j.byGroup(slots) {
		unplaced.AddAll(g.unplaced.Within(span))
	}
	return unplaced
}

// cancel completes why with the tasks that it affects, and returns how many those are.
func (c *Core) cancel(j *job, slots ranges.Set, why *pb.TasksCancelled, request string) int {
	affected := j.unplacedAmong(slots)
	isAffected := func(slot uint32) bool { return why.DropsOutput || !j.ledger.peek(slot).isCancelling() }
	for n, held := range c.holders(j, slots) {
		onNode := slotsWhere(held, isAffected)
		if len(onNode) > 0 {
			affected.AddAll(onNode)
			c.order(n.session, &pb.Order{Kind: &pb.Order_Cancel{Cancel: onNode.Of(j.id)}})
		}
	}
	gangs := j.gangsAmong(slots)
	for _, placed := range gangs {
		if isAffected(placed.slot) {
			affected.Add(ranges.One(placed.slot))
		}
	}
	// What is cancelled already for another's sake is not to come back either.
	namesCancelledTasks := len(why.Named) > 0 && j.tasks[cancelled] > 0
	if len(affected) > 0 || namesCancelledTasks {
		why.Tasks = affected.Of(j.id)
		c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_TasksCancelled{TasksCancelled: why}})
	}
	for _, placed := range gangs {
		if placed.present > 0 {
			c.advanceGang(placed)
		}
	}
	return affected.Len()
}

// setsByGroup gives each group all its slots at once, as a set that is changed span by span is moved for each.
func (j *job) setsByGroup(slots ranges.Set) iter.Seq2[*group, ranges.Set] {
	return func(yield func(*group, ranges.Set) bool) {
		var previous *group
		for g := range j.byGroup(slots) {
			if g != previous && !yield(g, slots.Within(g.span)) {
				return
			}
			previous = g
		}
	}
}

func slotsWhere(slots ranges.Set, keep func(slot uint32) bool) (kept ranges.Set) {
	for slot := range slots.All() {
		if keep(slot) {
			kept.Add(ranges.One(slot))
		}
	}
	return kept
}

// holders returns, by node, those of the slots that a node holds.
func (c *Core) holders(j *job, slots ranges.Set) map[*node]ranges.Set {
	anyHeld := false
	for g, span := range j.byGroup(slots) {
		anyHeld = anyHeld || g.held > 0 && g.unplaced.Within(span).Len() < span.Len()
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

// cancelAtMaxFails follows a failure and, under --finish-running, each task that waits again.
func (c *Core) cancelAtMaxFails(j *job) {
	limit := j.spec.MaxFails
	if limit == 0 || j.tasks[failed] < int64(limit) {
		return
	}
	why := because(byMaxFails, "the job reached its limit of "+text.Count(limit, "failure"))
	if !j.spec.FinishRunning {
		c.cancel(j, j.allSlots(), why, "")
		return
	}
	c.cancel(j, j.unplacedAmong(j.allSlots()), why, "")
	// A task that is queued may have started meanwhile, so it is only asked for back.
	for n, held := range c.holders(j, j.allSlots()) {
		queued := slotsWhere(held, func(slot uint32) bool { return j.ledger.peek(slot).phase == phaseQueued })
		if len(queued) > 0 {
			c.orderRecall(n, ranges.Tasks{j.id: queued})
		}
	}
}

// cancelDependents cancels what depends on tasks, groups and jobs that have ended without success.
func (c *Core) cancelDependents() {
	for len(c.failedItems)+len(c.failedGroups)+len(c.failedJobs)+len(c.succeededJobs) > 0 {
		c.cancelFallbacks()
		items, groups, jobs := c.failedItems, c.failedGroups, c.failedJobs
		c.failedItems, c.failedGroups, c.failedJobs = nil, nil, nil
		for _, ended := range items {
			c.cancelLaterItems(ended)
		}
		for _, g := range groups {
			dependents := g.downstream(func(later *group) bool { return !later.tasks.areFinished() })
			c.cancel(g.job, dependents, dependencyFailed("task "+g.spec.Name), "")
		}
		for _, j := range jobs {
			for _, dependent := range j.dependents {
				c.cancel(dependent, dependent.allSlots(), dependencyFailed(fmt.Sprint("job ", j.id)), "")
			}
		}
	}
}

// downstream returns the slots of the groups that depend on this one, as far as follow allows.
func (g *group) downstream(follow func(*group) bool) (slots ranges.Set) {
	seen := map[*group]bool{}
	var spans []ranges.Span
	for pending := []*group{g}; len(pending) > 0; pending = pending[1:] {
		for _, later := range pending[0].dependents {
			if !seen[later] && follow(later) {
				seen[later] = true
				pending = append(pending, later)
				spans = append(spans, later.span)
			}
		}
	}
	slices.SortFunc(spans, func(a, b ranges.Span) int { return cmp.Compare(a.Start, b.Start) })
	slots.AddAll(spans)
	return slots
}

func (c *Core) applyTasksCancelled(fact *pb.Fact, cancel *pb.TasksCancelled) error {
	j, err := numbered(c.jobs, "job", cancel.Tasks.GetJob())
	if err != nil {
		return err
	}
	slots := ranges.From(cancel.Tasks)
	j.noteUserCancellation(cancel)
	if cancel.DropsOutput {
		j.droppingOutput.AddAll(slots)
	}
	for _, held := range c.holders(j, slots) {
		for slot := range held.All() {
			j.ledger.at(slot).marks |= cancelling
		}
	}
	for _, placed := range j.gangsAmong(slots) {
		placed.record().marks |= cancelling
	}
	for g, some := range j.setsByGroup(slots) {
		g.setCancellation(some, causeOf(cancel), cancel.Reason)
		unplaced := j.unplacedAmong(some)
		if g.links != nil {
			c.noteUnsuccessful(g, unplaced)
		}
		c.ends.addCancelled(j, unplaced)
		c.move(g, g.removeUnplaced(some...), waiting, cancelled, fact.Time)
		c.recount(g)
	}
	c.answers.remember(fact, answer{subject: j.id, tasks: int64(slots.Len())})
	return nil
}

func (j *job) noteUserCancellation(cancel *pb.TasksCancelled) {
	switch {
	case len(cancel.Named) > 0:
		named := ranges.From(&pb.Slots{Spans: cancel.Named})
		j.userCancellations = append(j.userCancellations, userCancellation{named, slices.Clone(named)})
	case causeOf(cancel) == byUser && !cancel.DropsOutput:
		// Format 1 did not store what was named.
		j.userCancellations = append(j.userCancellations, userCancellation{j.allSlots(), ranges.From(cancel.Tasks)})
	}
}

func (g *group) setCancellation(slots ranges.Set, cause pb.CancelCause, reason string) {
	g.clearCancellation(slots...)
	for i, alike := range g.cancellations {
		if alike.cause == cause && alike.reason == reason {
			g.cancellations[i].slots.AddAll(slots)
			return
		}
	}
	g.cancellations = append(g.cancellations, cancellation{slices.Clone(slots), cause, reason})
}

func (g *group) clearCancellation(spans ...ranges.Span) {
	for i := range g.cancellations {
		g.cancellations[i].slots.RemoveAll(spans)
	}
	g.cancellations = slices.DeleteFunc(g.cancellations, func(c cancellation) bool { return len(c.slots) == 0 })
}

// cancellationOf is empty for a task that has not been cancelled.
func (j *job) cancellationOf(slot uint32) cancellation {
	for _, c := range j.groupOf(slot).cancellations {
		if c.slots.Contains(slot) {
			return c
		}
	}
	return cancellation{}
}

// cancelledByUser lists the tasks that the user has named in a cancel, and has not retried.
func (j *job) cancelledByUser() (slots ranges.Set) {
	for _, c := range j.userCancellations {
		slots.AddAll(c.slots)
	}
	return slots
}
