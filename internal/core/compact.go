package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A Compaction turns a journal's facts into fewer, which lead to the same jobs, nodes and pilots.
type Compaction struct {
	forgotten map[uint32]bool
	// Of reports that are left empty, only a few matter: each node's first with results, for its pilot's standing; the
	// last before other output, for where that starts; and each node's last, for its number.
	served map[uint32]bool
	writer *pb.Fact
	last   map[uint32]*pb.Fact
	// read has the environments of all facts so far, and written those of the facts that stay.
	read, written spec.Environments
}

// Compaction drops the facts of the jobs that have been forgotten so far. It may be used while the core moves on.
func (c *Core) Compaction() *Compaction {
	k := &Compaction{forgotten: map[uint32]bool{}, served: map[uint32]bool{}, last: map[uint32]*pb.Fact{}}
	for _, j := range c.jobs {
		if j.isForgotten {
			k.forgotten[j.id] = true
		}
	}
	return k
}

// jobOf returns 0 for a fact that is not about one job alone.
func jobOf(fact *pb.Fact) uint32 {
	return cmp.Or(
		fact.GetJobRevised().GetJob(),
		fact.GetJobReplaced().GetJob(),
		fact.GetMemoryLearned().GetJob(),
		fact.GetHookRan().GetJob(),
		fact.GetTasksAssigned().GetTasks().GetJob(),
		fact.GetTasksCancelled().GetTasks().GetJob(),
		fact.GetTasksRetried().GetTasks().GetJob(),
		fact.GetTasksOutdated().GetTasks().GetJob(),
		fact.GetGangAssigned().GetJob(),
		fact.GetGangLaunched().GetJob(),
		fact.GetGangEnded().GetResult().GetJob(),
		fact.GetClusterScaled().GetJob(),
		fact.GetClusterFailed().GetJob(),
		fact.GetFileFound().GetJob(),
		fact.GetOutputWritten().GetTasks().GetJob(),
	)
}

// Rewrite returns what takes a fact's place. It may change the fact.
func (k *Compaction) Rewrite(fact *pb.Fact) []*pb.Fact {
	k.passOnEnvironment(fact)
	switch kind := fact.Kind.(type) {
	case *pb.Fact_NodeReported:
		return k.rewriteReport(fact, kind.NodeReported)
	case *pb.Fact_JobSubmitted:
		if id := kind.JobSubmitted.Job; k.forgotten[id] {
			fact.Kind = &pb.Fact_JobsForgotten{JobsForgotten: &pb.JobsForgotten{Jobs: []uint32{id}}}
		}
	}
	if k.forgotten[jobOf(fact)] {
		return nil
	}
	return []*pb.Fact{fact}
}

func withoutJobs[T interface{ GetJob() uint32 }](list []T, jobs map[uint32]bool) []T {
	return slices.DeleteFunc(list, func(item T) bool { return jobs[item.GetJob()] })
}

func (k *Compaction) rewriteReport(fact *pb.Fact, r *pb.NodeReported) (facts []*pb.Fact) {
	outcomes := len(r.Results) + len(r.Parts)
	r.Returned = withoutJobs(r.Returned, k.forgotten)
	r.Started = withoutJobs(r.Started, k.forgotten)
	r.Output = withoutJobs(r.Output, k.forgotten)
	r.Results = withoutJobs(r.Results, k.forgotten)
	r.Parts = withoutJobs(r.Parts, k.forgotten)
	hasLostOutcomes := len(r.Results)+len(r.Parts) < outcomes
	r.Served = (r.Served || hasLostOutcomes) && !k.served[r.Node]
	if r.Served {
		k.served[r.Node] = true
	}
	if !r.Served && len(r.Returned)+len(r.Started)+len(r.Output)+len(r.Results)+len(r.Parts) == 0 {
		k.setAside(fact, r)
		return nil
	}
	if k.writer != nil {
		facts = append(facts, k.writer)
		k.writer = nil
	}
	return append(facts, fact)
}

// setAside compares, since what an earlier compaction has put at the end is out of order.
func (k *Compaction) setAside(fact *pb.Fact, empty *pb.NodeReported) {
	if empty.OutputEnd > k.writer.GetNodeReported().GetOutputEnd() {
		k.writer = fact
	}
	if empty.Sequence > k.last[empty.Node].GetNodeReported().GetSequence() {
		k.last[empty.Node] = fact
	}
}

// Rest returns the facts that go after all others.
func (k *Compaction) Rest() (facts []*pb.Fact) {
	for _, node := range slices.Sorted(maps.Keys(k.last)) {
		facts = append(facts, k.last[node])
	}
	if k.writer != nil {
		facts = append(facts, k.writer)
	}
	return facts
}
