package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// An itemLink makes each task of a later group wait for the tasks of an earlier one that are for the same item. The two
// may be of different jobs. Tasks end in about their order, so what still waits is a few ranges.
type itemLink struct {
	earlier, later *group
	match          *spec.Match
	// blocked has the later slots whose earlier tasks have not all succeeded.
	blocked ranges.Set
	// left counts, for each key of the match, the earlier tasks that have not.
	left []uint32
}

// An unsuccessful is some tasks that have failed or been cancelled.
type unsuccessful struct {
	group *group
	slots ranges.Set
}

// addLink is for a later group that has just been submitted.
func (c *Core) addLink(earlier, later *group) error {
	match, err := spec.MatchItems(later.spec, earlier.spec)
	if err != nil {
		return err
	}
	l := &itemLink{earlier: earlier, later: later, match: match, blocked: ranges.Set{later.span}, left: match.Sizes}
	l.blocked.RemoveAll(match.Unmatched.Shifted(later.span.Start))
	later.inLinks = append(later.inLinks, l)
	earlier.links = append(earlier.links, l)
	later.removeRunnable(l.blocked...)
	for slot := earlier.span.Start; slot < earlier.span.End && earlier.tasks[succeeded] > 0; slot++ {
		if earlier.job.ledger.peek(slot).phase == phaseSucceeded {
			l.noteSuccess(slot)
		}
	}
	return nil
}

// noteSuccess frees the later tasks that have waited only for an earlier one.
func (l *itemLink) noteSuccess(slot uint32) {
	task := slot - l.earlier.span.Start
	if l.match.IsOneToOne {
		l.unblock(l.later.span.Start + task)
		return
	}
	key := l.match.Keys[task]
	l.left[key]--
	if l.left[key] == 0 {
		for later := range l.match.Later[key].All() {
			l.unblock(l.later.span.Start + later)
		}
	}
}

func (l *itemLink) unblock(slot uint32) {
	l.blocked.Remove(ranges.One(slot))
	isBlocked := func(other *itemLink) bool { return other.blocked.Contains(slot) }
	if !slices.ContainsFunc(l.later.inLinks, isBlocked) && l.later.unplaced.Contains(slot) {
		l.later.addRunnable(ranges.One(slot))
	}
}

// noteReruns undoes noteSuccess.
func (l *itemLink) noteReruns(slots ranges.Set) {
	if !l.match.IsOneToOne {
		for slot := range slots.All() {
			l.left[l.match.Keys[slot-l.earlier.span.Start]]++
		}
	}
	later := l.after(slots)
	l.blocked.AddAll(later)
	l.later.removeRunnable(later...)
}

// after returns the later slots that go with some earlier ones.
func (l *itemLink) after(slots ranges.Set) ranges.Set {
	return l.match.After(slots.Within(l.earlier.span), l.earlier.span.Start, l.later.span.Start)
}

func (l *itemLink) earlierName() string {
	if l.earlier.job != l.later.job {
		return fmt.Sprint("job ", l.earlier.job.id)
	}
	return "task " + l.earlier.spec.Name
}

func (g *group) addUnplaced(spans ...ranges.Span) {
	g.unplaced.AddAll(spans)
	g.addIfUnblocked(spans)
}

func (g *group) addIfUnblocked(slots ranges.Set) {
	free := slices.Clone(slots)
	for _, l := range g.inLinks {
		free.RemoveAll(l.blocked.Common(slots))
	}
	g.addRunnable(free...)
}

// removeUnplaced returns how many were unplaced.
func (g *group) removeUnplaced(spans ...ranges.Span) int {
	g.removeRunnable(spans...)
	return g.unplaced.RemoveAll(spans)
}

// itemEnded sees to what waits for one of the group's tasks.
func (c *Core) itemEnded(g *group, slot uint32, state pb.TaskState) {
	if state != succeeded {
		c.noteUnsuccessful(g, ranges.Set{ranges.One(slot)})
		return
	}
	for _, l := range g.links {
		l.noteSuccess(slot)
		c.recount(l.later)
	}
}

// noteUnsuccessful leaves the cancelling of what waits for the tasks to cancelDependents.
func (c *Core) noteUnsuccessful(g *group, slots ranges.Set) {
	if !c.isServing || len(g.links) == 0 || len(slots) == 0 {
		return
	}
	if last := len(c.failedItems) - 1; last >= 0 && c.failedItems[last].group == g {
		c.failedItems[last].slots.AddAll(slots)
		return
	}
	c.failedItems = append(c.failedItems, unsuccessful{g, slots})
}

func (g *group) unsuccessfulSlots() ranges.Set {
	if g.tasks[failed]+g.tasks[cancelled] == 0 {
		return nil
	}
	return slotsWhere(ranges.Set{g.span}, func(slot uint32) bool {
		phase := g.job.phaseOf(slot)
		return phase == phaseFailed || phase == phaseCancelled
	})
}

// noteUnsuccessfulBefore is for a group whose tasks have begun to wait, anew or for the first time.
func (c *Core) noteUnsuccessfulBefore(g *group) {
	for _, l := range g.inLinks {
		c.noteUnsuccessful(l.earlier, l.earlier.unsuccessfulSlots())
	}
}

func (c *Core) cancelLaterItems(ended unsuccessful) {
	for _, l := range ended.group.links {
		why := dependencyFailed("its item in " + l.earlierName())
		c.cancel(l.later.job, l.later.job.unplacedAmong(l.after(ended.slots)), why, "")
	}
}

// checkItem refuses to retry a task that would only be cancelled again.
func (g *group) checkItem(slot uint32) error {
	if cause := g.stoppedBy(slot); cause != "" {
		return fmt.Errorf("it depends on task %s, which did not succeed: retry that one first", cause)
	}
	return nil
}

// stoppedBy names the first task of a task's item that has not succeeded, or returns "".
func (g *group) stoppedBy(slot uint32) string {
	for _, l := range g.inLinks {
		for earlier := range l.earlier.unsuccessfulSlots().All() {
			if !l.match.Joins(earlier-l.earlier.span.Start, slot-g.span.Start) {
				continue
			}
			j := l.earlier.job
			name := cmp.Or(j.layout.Name(earlier), fmt.Sprint(j.layout.Index(earlier)))
			return cmp.Or(l.earlier.stoppedBy(earlier), fmt.Sprintf("%d.%s", j.id, name))
		}
	}
	return ""
}

// whyBlocked returns "" unless some of the tasks wait for earlier ones of their items.
func (g *group) whyBlocked(span ranges.Span) string {
	waiting := g.unplaced.Within(span)
	for _, l := range g.inLinks {
		isBlocked := func(some ranges.Span) bool { return len(l.blocked.Within(some)) > 0 }
		if slices.ContainsFunc(waiting, isBlocked) {
			return g.about(fmt.Sprintf("it waits for the same item in %s to succeed", l.earlierName()))
		}
	}
	return ""
}
