package core

import (
	"github.com/muster-hpc/muster/internal/output"
	"github.com/muster-hpc/muster/internal/pb"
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
	return l.core.jobs[task.job-1].ledger.peek(task.slot).output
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
