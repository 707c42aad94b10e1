package core

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// These are the states that users see.
const (
	waiting   = pb.TaskState_TASK_STATE_WAITING
	running   = pb.TaskState_TASK_STATE_RUNNING
	succeeded = pb.TaskState_TASK_STATE_SUCCEEDED
	failed    = pb.TaskState_TASK_STATE_FAILED
	cancelled = pb.TaskState_TASK_STATE_CANCELLED
)

// A phase is where a task stands. docs/architecture.md draws the steps between them.
type phase uint8

const (
	// phaseUnplaced tasks are on no node.
	phaseUnplaced phase = iota
	// phaseQueued tasks have been given to a node, which has not said that they have started.
	phaseQueued
	phaseRunning
	// phaseWriting tasks have left their node, and end once their output is in its file.
	phaseWriting
	phaseSucceeded
	phaseFailed
	phaseCancelled
)

var stateOfPhase = [...]pb.TaskState{
	phaseUnplaced:  waiting,
	phaseQueued:    waiting,
	phaseRunning:   running,
	phaseWriting:   running,
	phaseSucceeded: succeeded,
	phaseFailed:    failed,
	phaseCancelled: cancelled,
}

// phaseAfterAttempt is indexed by a result's Next.
var phaseAfterAttempt = [...]phase{
	waiting:   phaseUnplaced,
	succeeded: phaseSucceeded,
	failed:    phaseFailed,
	cancelled: phaseCancelled,
}

func (p phase) state() pb.TaskState { return stateOfPhase[p] }
func (p phase) isOnNode() bool      { return p == phaseQueued || p == phaseRunning }
func (p phase) hasBegun() bool      { return p >= phaseRunning }
func (p phase) isFinal() bool       { return p >= phaseSucceeded }

// phaseOf also knows the tasks that were cancelled on no node. They have no record, so that an array stays ranges.
func (j *job) phaseOf(slot uint32) phase {
	recorded := j.ledger.peek(slot).phase
	if recorded == phaseUnplaced && !j.groupOf(slot).unplaced.Contains(slot) {
		return phaseCancelled
	}
	return recorded
}

func (j *job) stateOf(slot uint32) pb.TaskState { return j.phaseOf(slot).state() }

// A taskKey names a task. Its slot is its position in its job.
type taskKey struct{ job, slot uint32 }

func (a taskKey) compare(b taskKey) int {
	return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.slot, b.slot))
}

// counts has the number of tasks in each state.
type counts [cancelled + 1]int64

func (n *counts) unfinished() int64 { return n[waiting] + n[running] }
func (n *counts) areFinished() bool { return n.unfinished() == 0 }

func (n *counts) hasAny(states []pb.TaskState) bool {
	for state, count := range n {
		if count > 0 && slices.Contains(states, pb.TaskState(state)) {
			return true
		}
	}
	return false
}

// state is that of the tasks taken together.
func (n *counts) state() pb.TaskState {
	for _, state := range [...]pb.TaskState{running, waiting, failed, cancelled} {
		if n[state] > 0 {
			return state
		}
	}
	return succeeded
}
