package core

import (
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// maxLosses stops a task that brings down every node that it runs on.
	maxLosses = 10
	// maxOverruns stops a task that no pilot is long enough for.
	maxOverruns = 3
)

// isInterruption is true of an end that is not the task's doing.
func isInterruption(outcome pb.Outcome) bool {
	return outcome == pb.Outcome_OUTCOME_EVICTED || outcome == pb.Outcome_OUTCOME_LOST
}

// addVerdict fills in the server's part of the result of an attempt on these nodes.
func (c *Core) addVerdict(g *group, result *pb.Result, nodes ...*node) {
	r := g.job.ledger.peek(result.Slot)
	overrun := g.overrunNode(result, nodes)
	switch {
	case g.job.droppingOutput.Contains(result.Slot):
		// Some of its output may be missing, however it has ended.
		result.Outcome = pb.Outcome_OUTCOME_CANCELLED
	case overrun != nil && r.overruns+1 >= maxOverruns && !r.isCancelling():
		result.Outcome = pb.Outcome_OUTCOME_OUTLASTED
		result.Detail = units.FormatTime(overrun.snapshot.Life().Round(time.Second))
	}
	c.addGrowth(g.demandAt(r), r, result)
	result.Next = nextState(g, r, result)
	result.Unwritten = g.collects && result.Next != waiting
}

// overrunNode returns the one, if any, that an interrupted attempt has had four fifths of the time of. Tasks that have
// a --signal are meant to go on from pilot to pilot, and so are a cluster's workers.
func (g *group) overrunNode(result *pb.Result, nodes []*node) *node {
	if !isInterruption(result.Outcome) || g.hasSignal() || g.job.cluster != nil {
		return nil
	}
	for _, n := range nodes {
		life := n.snapshot.Life()
		usable := life - spec.DefaultLead(life)
		if n.ends != 0 && time.Duration(result.Duration) > usable/5*4 {
			return n
		}
	}
	return nil
}

// nextState decides what becomes of a task after an attempt.
func nextState(g *group, r record, result *pb.Result) pb.TaskState {
	template := g.spec.Template
	switch {
	case g.job.cluster != nil && g == g.job.cluster.workers():
		return nextWorkerState(r, result)
	case result.Outcome == pb.Outcome_OUTCOME_EXITED && result.ExitCode == 0:
		return succeeded
	case r.isCancelling():
		return cancelled
	case template.AtMostOnce || result.Outcome == pb.Outcome_OUTCOME_OUTLASTED:
		return failed
	case result.Outcome == pb.Outcome_OUTCOME_LOST && r.phase == phaseRunning && r.losses+1 >= maxLosses:
		return failed
	case isInterruption(result.Outcome) || grows(result) || uint32(r.failures) < template.Retries:
		return waiting
	}
	return failed
}
