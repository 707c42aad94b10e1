package core

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// An itemLink makes each task of a later group wait for the tasks of an earlier one that are for the same item. The two may
// be of different jobs. Tasks end in about their order, so what still waits is a few ranges.
type itemLink struct {
	earlier, later *group
	match          *spec.Match
	// blocked has the later slots whose earlier tasks have not all succeeded.
	blocked ranges.Set
	// left counts, for each key of the match, the earlier tasks that have not.
	left []uint32
}

// itemWait is the part of a group that has links to earlier ones.
type itemWait struct {
	links []*itemLink
	// runnable has those of its unplaced tasks that no link blocks.
	runnable ranges.Set
	count    int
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
	l.blocked.RemoveAll(shifted(match.Unmatched, later.span.Start))
	if later.items == nil {
		later.items = &itemWait{runnable: ranges.Set{later.span}, count: later.span.Len()}
	}
	later.items.links = append(later.items.links, l)
	earlier.links = append(earlier.links, l)
	for _, span := range l.blocked {
		later.items.count -= later.items.runnable.Remove(span)
	}
	for slot := earlier.span.Start; slot < earlier.span.End && earlier.tasks[succeeded] > 0; slot++ {
		if earlier.job.ledger.peek(slot).phase == phaseSucceeded {
			l.noteSuccess(slot)
		}
	}
	return nil
}

func shifted(set ranges.Set, by uint32) ranges.Set {
	moved := slices.Clone(set)
	for i, span := range set {
		moved[i] = ranges.Span{Start: span.Start + by, End: span.End + by}
	}
	return moved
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
	items := l.later.items
	isBlocked := func(other *itemLink) bool { return other.blocked.Contains(slot) }
	if !slices.ContainsFunc(items.links, isBlocked) && l.later.unplaced.Contains(slot) {
		items.runnable.Add(ranges.One(slot))
		items.count++
	}
}

// after returns the later slots that go with some earlier ones.
func (l *itemLink) after(slots ranges.Set) (later ranges.Set) {
	slots = slots.Within(l.earlier.span)
	if l.match.IsOneToOne {
		return shifted(slots, l.later.span.Start-l.earlier.span.Start)
	}
	seen := map[uint32]bool{}
	for slot := range slots.All() {
		if key := l.match.Keys[slot-l.earlier.span.Start]; !seen[key] {
			seen[key] = true
			later.AddAll(l.match.Later[key])
		}
	}
	return shifted(later, l.later.span.Start)
}

func (l *itemLink) earlierName() string {
	if l.earlier.job != l.later.job {
		return fmt.Sprint("job ", l.earlier.job.id)
	}
	return "task " + l.earlier.spec.Name
}

// runnable has the unplaced tasks that wait for no earlier task of their item.
func (g *group) runnable() ranges.Set {
	if g.items == nil {
		return g.unplaced
	}
	return g.items.runnable
}

func (g *group) runnableCount() int {
	if g.items == nil {
		return g.unplacedCount()
	}
	return g.items.count
}

func (g *group) addUnplaced(spans ...ranges.Span) {
	g.unplaced.AddAll(spans)
	if g.items == nil {
		return
	}
	var free ranges.Set
	for _, span := range spans {
		unblocked := ranges.Set{span}
		for _, l := range g.items.links {
			unblocked.RemoveAll(l.blocked.Within(span))
		}
		free.AddAll(unblocked)
	}
	g.items.runnable.AddAll(free)
	g.items.count += free.Len()
}

// removeUnplaced returns how many were unplaced.
func (g *group) removeUnplaced(spans ...ranges.Span) int {
	if g.items != nil {
		g.items.count -= g.items.runnable.RemoveAll(spans)
	}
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
	if g.items == nil {
		return
	}
	for _, l := range g.items.links {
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
	if g.items == nil {
		return nil
	}
	for _, l := range g.items.links {
		if l.after(l.earlier.unsuccessfulSlots()).Contains(slot) {
			return fmt.Errorf("it depends on its item in %s, which did not succeed: retry that one first", l.earlierName())
		}
	}
	return nil
}

// whyBlocked returns "" unless some of the tasks wait for earlier ones of their items.
func (g *group) whyBlocked(span ranges.Span) string {
	if g.items == nil {
		return ""
	}
	waiting := g.unplaced.Within(span)
	for _, l := range g.items.links {
		isBlocked := func(some ranges.Span) bool { return len(l.blocked.Within(some)) > 0 }
		if slices.ContainsFunc(waiting, isBlocked) {
			return g.about(fmt.Sprintf("it waits for the same item in %s to succeed", l.earlierName()))
		}
	}
	return ""
}
