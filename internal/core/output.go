package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// recentWriters is how many of the tasks that wrote last a job remembers.
const recentWriters = 256

// outputLog appends the blocks of one report, each linked to the previous one of its attempt.
type outputLog struct {
	core   *Core
	newest map[taskKey]int64
	order  []taskKey
}

func (l *outputLog) previous(task taskKey) int64 {
	if position, hasWritten := l.newest[task]; hasWritten {
		return position
	}
	return l.core.jobs[task.job-1].outputOf(task.slot)
}

func (l *outputLog) append(task taskKey, chunk *pb.Chunk) int64 {
	position := l.core.effects.Output.Append(output.Block{
		Job:      task.job,
		Slot:     task.slot,
		Attempt:  l.core.jobs[task.job-1].ledger.peek(task.slot).currentAttempt(),
		Member:   chunk.Member,
		Stream:   chunk.Stream,
		Previous: l.previous(task),
		Data:     chunk.Data,
	})
	if l.newest == nil {
		l.newest = map[taskKey]int64{}
	}
	if _, hasWritten := l.newest[task]; !hasWritten {
		l.order = append(l.order, task)
	}
	l.newest[task] = position
	return position
}

// close tells followers that an unfinished last line is all there is. It returns 0 for a task with no output.
func (l *outputLog) close(task taskKey) int64 {
	if l.previous(task) == 0 {
		return 0
	}
	return l.append(task, &pb.Chunk{Stream: pb.Stream_STREAM_END})
}

// marks leaves out the tasks that have ended, whose results say the same.
func (l *outputLog) marks() (marks []*pb.OutputMark) {
	for _, task := range l.order {
		if l.core.jobs[task.job-1].ledger.peek(task.slot).marks&resultTaken == 0 {
			marks = append(marks, &pb.OutputMark{Job: task.job, Slot: task.slot, Position: l.newest[task]})
		}
	}
	return marks
}

// noteOutput takes the position of an attempt's newest block, or 0, and the end of the log after its report.
func (c *Core) noteOutput(g *group, slot uint32, position, end int64) {
	j := g.job
	j.ledger.at(slot).output = position
	if position == 0 {
		return
	}
	if j.outputStart == 0 {
		j.outputStart = c.outputEnd
	}
	j.outputEnd = end
	j.writers.add(slot)
	c.noteGrowth(g, slot)
}

// Once a task that has a --signal has been evicted, each of its attempts adds to the output of the one before.

// continuedFrom returns the number of the attempt that the task's current or next one goes on from, or 0. What follows
// a success starts over.
func (j *job) continuedFrom(slot uint32) (number uint32) {
	for _, r := range j.ledger.earlier[slot] {
		hasSavedWork := r.ending() == pb.Outcome_OUTCOME_EVICTED && (r.started != 0 || r.isReused())
		switch {
		case r.phase == phaseSucceeded:
			number = 0
		case number == 0 && hasSavedWork && j.groupOf(slot).hasSignal():
			number = r.attempts
		}
	}
	return number
}

// outputOf is the newest block that the task's current or next attempt has written or goes on from.
func (j *job) outputOf(slot uint32) int64 {
	if own := j.ledger.peek(slot).output; own != 0 || j.continuedFrom(slot) == 0 {
		return own
	}
	return j.ledger.previous(slot).output
}

func (g *group) continuation(slot uint32) pb.Continuation {
	switch {
	case !g.hasSignal() || g.job.continuedFrom(slot) == 0:
		return pb.Continuation_CONTINUATION_UNSPECIFIED
	case g.job.ledger.previous(slot).exitCode < 0:
		// It was not seen to exit, and may still be writing.
		return pb.Continuation_CONTINUATION_IN_A_COPY
	}
	return pb.Continuation_CONTINUATION_IN_PLACE
}

// OutputEnd is the length of the output log.
func (c *Core) OutputEnd() int64 { return c.outputEnd }

// Output returns the part of the output log in which the target's job has written.
func (t Target) Output() (start, end int64) { return t.job.outputStart, t.job.outputEnd }

// IsFinal reports whether a block is the last of a task that has ended.
func (t Target) IsFinal(b output.Block) bool {
	r := t.job.ledger.peek(b.Slot)
	return r.hasResult() && r.output == b.Position
}

// Counts reports whether a block is part of its task's output, and not of an attempt that another has replaced.
func (t Target) Counts(b output.Block) bool {
	r := t.job.ledger.peek(b.Slot)
	first := t.job.continuedFrom(b.Slot)
	isCurrent := b.Attempt == r.attempts && r.phase.hasBegun()
	isContinued := first != 0 && b.Attempt >= first
	return isCurrent || isContinued
}

// writers is a ring of the slots that have written last.
type writers struct {
	slots []uint32
	count int
}

func (w *writers) add(slot uint32) {
	if w.count > 0 && w.slots[(w.count-1)%recentWriters] == slot {
		return
	}
	if len(w.slots) < recentWriters {
		w.slots = append(w.slots, 0)
	}
	w.slots[w.count%recentWriters] = slot
	w.count++
}

// LastOutput returns the last block of each attempt that has written lately, and whether others have written before.
func (t Target) LastOutput() (positions []int64, hasMore bool) {
	j := t.job
	slots := []uint32{t.span.Start}
	if !t.isOneTask() {
		slots = slices.Compact(slices.Sorted(slices.Values(j.writers.slots)))
		hasMore = j.writers.count > recentWriters
	}
	for _, slot := range slots {
		position := j.ledger.peek(slot).output
		if len(j.ledger.earlier[slot]) > 0 && j.stateOf(slot) == waiting {
			position = j.ledger.previous(slot).output
		}
		if position != 0 && t.chosen.Contains(slot) {
			positions = append(positions, position)
		}
	}
	return positions, hasMore
}
