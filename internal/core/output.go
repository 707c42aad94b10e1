package core

import (
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// outputLog appends the blocks of one report, each linked to the previous one of its attempt.
type outputLog struct {
	core   *Core
	newest map[taskKey]int64
	order  []taskKey
}

func (l *outputLog) previous(task taskKey) int64 {
	if position, wrote := l.newest[task]; wrote {
		return position
	}
	return l.core.jobs[task.job-1].outputOf(task.slot)
}

func (l *outputLog) append(task taskKey, chunk *pb.Chunk) int64 {
	r := l.core.jobs[task.job-1].ledger.peek(task.slot)
	block := output.Block{
		Job: task.job, Slot: task.slot, Attempt: r.attempts, Member: chunk.Member, Stream: chunk.Stream, Previous: l.previous(task), Data: chunk.Data,
	}
	if r.is(waiting) {
		block.Attempt++
	}
	if l.newest == nil {
		l.newest = map[taskKey]int64{}
	}
	if _, wrote := l.newest[task]; !wrote {
		l.order = append(l.order, task)
	}
	l.newest[task] = l.core.effects.Output.Append(block)
	return l.newest[task]
}

// close tells followers that an unfinished last line is all there is.
func (l *outputLog) close(task taskKey) int64 {
	if l.previous(task) == 0 {
		return 0
	}
	return l.append(task, &pb.Chunk{Stream: pb.Stream_STREAM_END})
}

func (l *outputLog) marks(ended map[taskKey]bool) []*pb.OutputMark {
	var marks []*pb.OutputMark
	for _, task := range l.order {
		if !ended[task] {
			marks = append(marks, &pb.OutputMark{Job: task.job, Slot: task.slot, Position: l.newest[task]})
		}
	}
	return marks
}

// Once a task that has a --signal has been evicted, each of its attempts adds to the output of the one before.

// continuedFrom returns the number of the attempt that the task's current or next one goes on from, or 0.
func (j *job) continuedFrom(slot uint32) uint32 {
	for _, r := range j.ledger.earlier[slot] {
		if pb.Outcome(r.outcome) == pb.Outcome_OUTCOME_EVICTED && r.started != 0 && j.groupOf(slot).spec.Template.Warning != nil {
			return r.attempts
		}
	}
	return 0
}

// outputOf is the newest block that the task's current or next attempt has written or goes on from.
func (j *job) outputOf(slot uint32) int64 {
	if own := j.ledger.peek(slot).output; own != 0 || j.continuedFrom(slot) == 0 {
		return own
	}
	earlier := j.ledger.earlier[slot]
	return earlier[len(earlier)-1].output
}

func (g *group) continuation(slot uint32) pb.Continuation {
	if g.spec.Template.Warning == nil || g.job.continuedFrom(slot) == 0 {
		return pb.Continuation_CONTINUATION_UNSPECIFIED
	}
	earlier := g.job.ledger.earlier[slot]
	if earlier[len(earlier)-1].exitCode < 0 {
		return pb.Continuation_CONTINUATION_IN_A_COPY
	}
	return pb.Continuation_CONTINUATION_IN_PLACE
}

// IsFinal reports whether a block is the last of a task that has ended.
func (t Target) IsFinal(b output.Block) bool {
	r := t.job.ledger.peek(b.Slot)
	return r.outcome != 0 && r.output == b.Position
}

// Counts reports whether a block is part of its task's output, and not of an attempt that another has replaced.
func (t Target) Counts(b output.Block) bool {
	r, first := t.job.ledger.peek(b.Slot), t.job.continuedFrom(b.Slot)
	isCurrent := b.Attempt == r.attempts && r.state != 0 && !r.is(waiting)
	return isCurrent || first != 0 && b.Attempt >= first
}

// Attempts counts those that a target of one task has begun.
func (t Target) Attempts() uint32 {
	if t.span.Len() != 1 {
		return 0
	}
	return t.job.ledger.peek(t.span.Start).attempts
}
