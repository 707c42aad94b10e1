package core

import (
	"slices"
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

func interrupted(outcome pb.Outcome) bool {
	return outcome == pb.Outcome_OUTCOME_EVICTED || outcome == pb.Outcome_OUTCOME_LOST
}

// settle fills in the server's part of the result of an attempt on these nodes.
func settle(g *group, result *pb.Result, nodes ...*node) {
	r := g.job.ledger.peek(result.Slot)
	overrun := g.overrunNode(result, nodes)
	switch {
	case g.job.droppingOutput.Contains(result.Slot):
		// Some of its output may be missing, however it has ended.
		result.Outcome = pb.Outcome_OUTCOME_CANCELLED
	case overrun != nil && r.overruns+1 >= maxOverruns && !r.cancelling:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_OUTLASTED, units.FormatTime(overrun.life().Round(time.Second))
	}
	result.Next = verdict(g, r, result)
	result.Unwritten = g.collects && isFinal(result.Next)
}

// overrunNode returns the one, if any, that an interrupted attempt has had nearly all the time of. A task that has asked for a
// warning is meant to go on from pilot to pilot, and so are a cluster's workers.
func (g *group) overrunNode(result *pb.Result, nodes []*node) *node {
	if !interrupted(result.Outcome) || g.spec.Template.Warning != nil || g.job.cluster != nil {
		return nil
	}
	i := slices.IndexFunc(nodes, func(n *node) bool {
		return n.ends != 0 && time.Duration(result.Duration) > (n.life()-spec.DefaultLead(n.life()))/5*4
	})
	if i < 0 {
		return nil
	}
	return nodes[i]
}

// verdict decides what becomes of a task after an attempt.
func verdict(g *group, r record, result *pb.Result) pb.TaskState {
	template := g.spec.Template
	switch {
	case g.job.cluster != nil && g == g.job.cluster.workers():
		return workerVerdict(r, result)
	case result.Outcome == pb.Outcome_OUTCOME_EXITED && result.ExitCode == 0:
		return succeeded
	case r.cancelling:
		return cancelled
	case template.AtMostOnce || result.Outcome == pb.Outcome_OUTCOME_OUTLASTED:
		return failed
	case result.Outcome == pb.Outcome_OUTCOME_LOST && r.is(running) && r.losses+1 >= maxLosses:
		return failed
	case interrupted(result.Outcome) || uint32(r.failures) < template.Retries:
		return waiting
	}
	return failed
}
