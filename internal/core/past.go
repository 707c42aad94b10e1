package core

import (
	"iter"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Past is all that a record keeps of a workspace.
type Past struct {
	Jobs   []PastJob
	Nodes  []PastNode
	Pilots []*pb.Pilot
	// Pools include removed ones that have had a pilot.
	Pools []*pb.PoolSpec
	// Forgotten counts the jobs that are left out.
	Forgotten int
}

// PastJob is a job with its attempts.
type PastJob struct {
	*pb.Job
	Spec            *pb.JobSpec
	Layout          *spec.Layout
	After           []uint32
	FirstFinished   int64
	CancelledByUser bool
	// Attempts are in the order of their tasks. Those that were never seen to start are left out.
	Attempts iter.Seq[PastAttempt]
}

// PastNode is a node, and when it left. One that has not is counted up to the newest fact.
type PastNode struct {
	*pb.Node
	Left int64
}

// PastAttempt is an attempt. State is that of the attempt alone, and waiting for one that was interrupted.
type PastAttempt struct {
	Slot                                        uint32
	State                                       pb.TaskState
	ExitCode                                    int
	Nodes                                       []uint32
	Started, Duration, CPUTime, PeakKiB, Booked int64
	Reason                                      string
}

// Past may be used until the core next changes.
func (c *Core) Past() Past {
	past, pools := Past{Pilots: c.Pilots()}, map[string]*pb.PoolSpec{}
	for _, j := range c.keptJobs() {
		view, after := j.view(), slices.DeleteFunc(slices.Clone(j.awaits), func(id uint32) bool { return c.jobs[id-1].forgotten })
		if j.parent != 0 && c.jobs[j.parent-1].forgotten {
			view.Parent = 0
		}
		byUser := slices.ContainsFunc(j.cancellations, func(c cancellation) bool { return c.cause == pb.CancelCause_CANCEL_CAUSE_USER })
		past.Jobs = append(past.Jobs, PastJob{view, j.spec, j.layout, after, j.firstFinished, byUser && j.tasks[cancelled] > 0, c.pastAttempts(j)})
	}
	past.Forgotten = len(c.jobs) - len(past.Jobs)
	for _, n := range c.nodes {
		if past.Nodes = append(past.Nodes, PastNode{n.view(), n.left}); n.gone == "" {
			past.Nodes[n.id-1].Left = c.history.now
		}
	}
	for _, p := range c.pilots {
		if p.spec != nil {
			pools[p.spec.Name] = p.spec
		}
	}
	for name, pool := range c.pools {
		pools[name] = pool.spec
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		past.Pools = append(past.Pools, pools[name])
	}
	return past
}

func (c *Core) pastAttempts(j *job) iter.Seq[PastAttempt] {
	return func(yield func(PastAttempt) bool) {
		for number, page := range j.ledger.pages {
			for i, current := range page {
				slot := uint32(number*pageSize + i)
				for _, r := range append(slices.Clip(j.ledger.earlier[slot]), current) {
					if r.started != 0 && !yield(c.pastAttempt(j, slot, r)) {
						return
					}
				}
			}
		}
	}
}

func (c *Core) pastAttempt(j *job, slot uint32, r record) PastAttempt {
	attempt := PastAttempt{
		Slot: slot, State: r.attemptState(), ExitCode: int(r.exitCode), Nodes: []uint32{r.node}, Started: r.started, Duration: r.duration,
		CPUTime: r.cpuTime, PeakKiB: r.peakKiB, Booked: j.groupOf(slot).booked(r),
	}
	if kept := j.ledger.gangOf(slot, r); kept != nil {
		attempt.Nodes, attempt.Booked = append(attempt.Nodes, j.ledger.furtherNodes(slot, &r)...), kept.milliCPUs
	}
	if r.is(running) {
		attempt.ExitCode, attempt.Duration = -1, max(0, c.history.now-r.started)
	} else if attempt.Reason = j.reason(r); r.is(failed) {
		attempt.State = failed
	}
	return attempt
}
