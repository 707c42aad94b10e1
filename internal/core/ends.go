package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// The log of ends lets a client follow all jobs from a cursor. It follows from the facts. A cursor is a fact's mark and
// a task in that fact. It is no count, because a compaction takes ends out.

// An endLog is in the order of its cursors.
type endLog struct {
	entries []endEntry
	// pending are those of the fact that is being applied.
	pending []endEntry
	// mark is the highest so far, and factMark that of the latest fact, or 0 if it has none.
	mark, factMark int64
}

// An endEntry is neighbouring tasks that one fact has ended. It takes 24 bytes, and holds no pointer.
type endEntry struct {
	mark int64
	job  uint32
	span ranges.Span
	// isRun is set for tasks that were cancelled on no node. They are reported as one, as they may be millions.
	isRun bool
}

// A reopening is a retry. It voids the ends that its tasks had up to a mark.
type reopening struct {
	mark  int64
	slots ranges.Set
}

func (l *endLog) addTask(j *job, slot uint32) {
	l.pending = append(l.pending, endEntry{job: j.id, span: ranges.One(slot)})
}

func (l *endLog) addCancelled(j *job, slots ranges.Set) {
	for _, span := range slots {
		l.pending = append(l.pending, endEntry{job: j.id, span: span, isRun: true})
	}
}

func (l *endLog) noteRetry(j *job, slots ranges.Set) {
	j.reopenings = append(j.reopenings, reopening{l.mark, slots})
}

// finishFact gives a mark to a fact that has ended tasks.
func (l *endLog) finishFact(fact *pb.Fact) {
	l.factMark = 0
	if len(l.pending) == 0 {
		l.mark = max(l.mark, fact.Mark)
		return
	}
	l.mark = max(l.mark+1, cmp.Or(fact.Mark, fact.Time))
	l.factMark = l.mark
	slices.SortFunc(l.pending, func(a, b endEntry) int { return a.last().compare(b.last()) })
	for _, entry := range l.pending {
		entry.mark = l.mark
		if last := len(l.entries) - 1; last >= 0 && l.entries[last].leadsInto(entry) {
			l.entries[last].span.End = entry.span.End
		} else {
			l.entries = append(l.entries, entry)
		}
	}
	l.pending = nil
}

// stamp stores the mark in a fact that has just been decided and applied.
func (l *endLog) stamp(fact *pb.Fact) {
	switch {
	case fact.GetJobsForgotten() != nil:
		// The highest mark must outlast the facts that a compaction drops, in case the clock is set back.
		fact.Mark = l.mark
	case l.factMark != fact.Time:
		fact.Mark = l.factMark
	}
}

func (l *endLog) dropJobs(isDropped func(id uint32) bool) {
	l.entries = slices.Clone(slices.DeleteFunc(l.entries, func(e endEntry) bool { return isDropped(e.job) }))
}

func (l *endLog) after(cursor EndCursor) []endEntry {
	first, isAtItsEnd := slices.BinarySearchFunc(l.entries, cursor, func(e endEntry, cursor EndCursor) int {
		return e.last().compare(cursor)
	})
	if isAtItsEnd {
		first++
	}
	return l.entries[first:]
}

func (e endEntry) leadsInto(next endEntry) bool {
	return e.mark == next.mark && e.job == next.job && e.span.End == next.span.Start && !e.isRun && !next.isRun
}

func (e endEntry) at(slot uint32) EndCursor { return EndCursor{e.mark, taskKey{e.job, slot}} }
func (e endEntry) last() EndCursor          { return e.at(e.span.End - 1) }

// An EndCursor stands just after one end. Its zero value stands before all.
type EndCursor struct {
	mark int64
	task taskKey
}

const endCursorFormat = "%d-%d-%d"

// ParseEndCursor takes "" for the start.
func ParseEndCursor(s string) (cursor EndCursor, _ error) {
	_, err := fmt.Sscanf(s, endCursorFormat, &cursor.mark, &cursor.task.job, &cursor.task.slot)
	if s != "" && (err != nil || cursor.String() != s) {
		return EndCursor{}, fmt.Errorf("%.60q is not a cursor that muster has given out", s)
	}
	return cursor, nil
}

func (a EndCursor) String() string {
	return fmt.Sprintf(endCursorFormat, a.mark, a.task.job, a.task.slot)
}

func (a EndCursor) compare(b EndCursor) int {
	return cmp.Or(cmp.Compare(a.mark, b.mark), a.task.compare(b.task))
}

// LatestEnd returns the cursor that leaves out all ends so far.
func (c *Core) LatestEnd() EndCursor {
	return EndCursor{c.ends.mark, taskKey{math.MaxUint32, math.MaxUint32}}
}

// HasEndsAfter is quick, and may be true though Ends finds none.
func (c *Core) HasEndsAfter(cursor EndCursor) bool { return len(c.ends.after(cursor)) > 0 }

// Ends returns a page of the ends after a cursor. It leaves out those that a retry has undone since.
func (c *Core) Ends(cursor EndCursor, filter *pb.JobFilter) *pb.EndList {
	list := &pb.EndList{}
	matches := c.matcher(filter)
	entries := c.ends.after(cursor)
	for _, entry := range entries[:min(len(entries), pageScan)] {
		if j := c.jobs[entry.job-1]; matches(j) {
			c.addEnds(list, j, entry, cursor)
		}
		if len(list.Ends) == pageTasks {
			list.Cursor, list.More = list.Ends[pageTasks-1].Cursor, true
			return list
		}
		cursor = entry.last()
	}
	list.Cursor, list.More = cursor.String(), len(entries) > pageScan
	return list
}

// addEnds stops when the page is full.
func (c *Core) addEnds(list *pb.EndList, j *job, entry endEntry, cursor EndCursor) {
	if entry.at(entry.span.Start).compare(cursor) <= 0 {
		entry.span.Start = cursor.task.slot + 1
	}
	standing := ranges.Set{entry.span}
	for _, retry := range slices.Backward(j.reopenings) {
		if retry.mark < entry.mark {
			break
		}
		standing.RemoveAll(retry.slots.Within(entry.span))
	}
	for _, rest := range standing {
		for rest.Len() > 0 && len(list.Ends) < pageTasks {
			span := rest
			if !entry.isRun {
				span = ranges.One(rest.Start)
			}
			list.Ends = append(list.Ends, c.endOf(j, span, entry.at(span.End-1)))
			rest.Start = span.End
		}
	}
}

func (c *Core) endOf(j *job, span ranges.Span, cursor EndCursor) *pb.End {
	end := &pb.End{
		Task:      c.task(j, span.Start),
		Count:     int64(span.Len()),
		LastIndex: j.layout.Index(span.End - 1),
		Outcome:   j.ledger.peek(span.Start).ending(),
		Cursor:    cursor.String(),
	}
	if end.Task.State == cancelled {
		end.Outcome = pb.Outcome_OUTCOME_CANCELLED
	}
	return end
}
