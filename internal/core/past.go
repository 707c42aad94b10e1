package core

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Past is all that a record keeps of a workspace.
type Past struct {
	Jobs   []PastJob
	Nodes  []PastNode
	Pilots []PastPilot
	// Until is the time that it describes.
	Until int64
	// Pools include removed ones that have had a pilot.
	Pools []*pb.PoolSpec
	// Forgotten counts the jobs that are left out.
	Forgotten int
}

// PastJob is a job with its attempts.
type PastJob struct {
	*pb.Job
	Spec                       *pb.JobSpec
	Layout                     *spec.Layout
	After, AfterEach, AfterAny []uint32
	// LastEdit is the job that has taken its place in the end, or 0. That one has the attempts that it took over.
	LastEdit        uint32
	FirstFinished   int64
	CancelledByUser bool
	Amendments      []PastAmendment
	// Attempts are in the order of their tasks. Those that were never seen to start are left out.
	Attempts iter.Seq[PastAttempt]
}

// PastAmendment is what a retry has changed in some tasks.
type PastAmendment struct {
	Slots ranges.Set
	*pb.Amendment
}

// PastPilot is a pilot. Held is what a pool's has had from its start on.
type PastPilot struct {
	*pb.Pilot
	Held resource.Amount
}

// PastNode is a node, and when it left. One that has not is counted up to Until.
type PastNode struct {
	*pb.Node
	Left int64
}

// PastAttempt is an attempt. State is that of the attempt alone, and waiting for one that was interrupted.
type PastAttempt struct {
	Slot                                uint32
	State                               pb.TaskState
	ExitCode                            int
	Nodes                               []uint32
	Started, Duration, CPUTime, PeakKiB int64
	Booked                              resource.Amount
	Reason                              string
}

// Past may be used until the core next changes. What still runs is counted up to a time, or to the newest fact.
func (c *Core) Past(until int64) Past {
	past := Past{Pools: c.pastPools(), Until: max(until, c.history.now)}
	for _, j := range c.keptJobs() {
		past.Jobs = append(past.Jobs, c.pastJob(j, past.Until))
	}
	past.Forgotten = len(c.jobs) - len(past.Jobs)
	for _, n := range c.nodes {
		past.Nodes = append(past.Nodes, PastNode{n.view(), c.nodeHeldUntil(n, past.Until)})
	}
	for _, p := range c.pilots {
		pilot := PastPilot{Pilot: p.view()}
		if p.isPaidFor() {
			pilot.Held = p.heldAmount()
			pilot.Finished = c.pilotHeldUntil(p, 0)
		}
		past.Pilots = append(past.Pilots, pilot)
	}
	return past
}

func (c *Core) pastPools() []*pb.PoolSpec {
	pools := map[string]*pb.PoolSpec{}
	for _, p := range c.pilots {
		if !p.isAdopted() {
			pools[p.spec.Name] = p.spec
		}
	}
	for name, pool := range c.pools {
		pools[name] = pool.Spec
	}
	return slices.SortedFunc(maps.Values(pools), func(a, b *pb.PoolSpec) int { return cmp.Compare(a.Name, b.Name) })
}

func (c *Core) pastJob(j *job, until int64) PastJob {
	isLeftOut := func(id uint32) bool { return id != 0 && c.jobs[id-1].isForgotten }
	past := PastJob{
		Job:             j.view(),
		Spec:            j.spec,
		Layout:          j.layout,
		After:           slices.DeleteFunc(slices.Clone(j.awaits), isLeftOut),
		AfterEach:       slices.DeleteFunc(slices.Clone(j.awaitsEach), isLeftOut),
		AfterAny:        slices.DeleteFunc(slices.Clone(j.awaitsAny), isLeftOut),
		LastEdit:        c.lastEdit(j),
		FirstFinished:   j.firstFinished,
		CancelledByUser: j.tasks[cancelled] > 0 && len(j.cancelledByUser()) > 0,
		Amendments:      c.pastAmendments(j),
		Attempts:        c.pastAttempts(j, until),
	}
	if isLeftOut(j.parent) {
		past.Parent = 0
	}
	return past
}

// pastAmendments includes those with which the tasks that it has taken over have run.
func (c *Core) pastAmendments(j *job) (all []PastAmendment) {
	for _, source := range slices.Backward(c.lineage(j)[1:]) {
		for _, amended := range source.amendments {
			var own []uint32
			for from := range amended.Slots.All() {
				if slot, isTaken := j.slotFor(taskKey{source.id, from}); isTaken && j.ledger.peek(slot).isReused() {
					own = append(own, slot)
				}
			}
			all = append(all, PastAmendment{sorted(own), amended.Amendment})
		}
	}
	return slices.DeleteFunc(append(all, j.amendments...), func(a PastAmendment) bool { return len(a.Slots) == 0 })
}

func (c *Core) lastEdit(j *job) uint32 {
	last := j
	for last.replacedBy != 0 {
		last = c.jobs[last.replacedBy-1]
	}
	if last == j || last.isForgotten {
		return 0
	}
	return last.id
}

// countsFor gives an attempt that edits have taken over to the last of them alone.
func (c *Core) countsFor(j *job, slot uint32, r record) bool {
	if r.isReused() {
		return j.replacedBy == 0 && r.phase == phaseSucceeded
	}
	isTakenBy := func(heir *job) bool {
		_, isTaken := heir.slotFor(taskKey{j.id, slot})
		return isTaken && heir.replacedBy == 0
	}
	isLastSuccess := r.phase == phaseSucceeded && r.attempts == j.ledger.peek(slot).attempts
	return r.started != 0 && (!isLastSuccess || !slices.ContainsFunc(j.heirs, isTakenBy))
}

func (c *Core) pastAttempts(j *job, until int64) iter.Seq[PastAttempt] {
	return func(yield func(PastAttempt) bool) {
		for slot, current := range j.ledger.current {
			for _, r := range append(slices.Clip(j.ledger.earlier[slot]), *current) {
				if !c.countsFor(j, slot, r) {
					continue
				}
				source, from, ran := c.original(j, slot, r)
				attempt := c.pastAttempt(source, from, ran, until)
				attempt.Slot = slot
				if attempt.Started != 0 && !yield(attempt) {
					return
				}
			}
		}
	}
}

func (c *Core) pastAttempt(j *job, slot uint32, r record, until int64) PastAttempt {
	attempt := PastAttempt{
		Slot:     slot,
		State:    r.attemptState(),
		ExitCode: int(r.exitCode),
		Nodes:    append([]uint32{r.node}, j.ledger.furtherNodes(slot, &r)...),
		Started:  r.started,
		Duration: c.bookedTime(&r, until),
		CPUTime:  r.cpuTime,
		PeakKiB:  r.peakKiB,
		Booked:   j.groupOf(slot).classOf(&r).Need,
	}
	if kept := j.ledger.gangOf(slot, r); kept != nil {
		attempt.Booked = kept.need()
	}
	if attempt.State == running {
		attempt.ExitCode = -1
		return attempt
	}
	attempt.Reason = j.reason(r)
	if r.phase == phaseFailed {
		attempt.State = failed
	}
	return attempt
}
