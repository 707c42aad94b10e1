package record

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

var states = map[pb.TaskState]State{
	pb.TaskState_TASK_STATE_SUCCEEDED: Succeeded,
	pb.TaskState_TASK_STATE_FAILED:    Failed,
	pb.TaskState_TASK_STATE_CANCELLED: Cancelled,
	pb.TaskState_TASK_STATE_WAITING:   Interrupted,
	pb.TaskState_TASK_STATE_RUNNING:   Running,
}

// Export reads a workspace's journal. What still runs is counted up to the present if the server is up, and else up to
// the newest fact.
func Export(dir workspace.Dir, serverIsUp bool) (*Record, error) {
	var until int64
	if serverIsUp {
		until = time.Now().UnixNano()
	}
	r := &Record{}
	state := core.New()
	err := journal.Replay(dir.Journal(), func(fact *pb.Fact) error {
		if r.Began.IsZero() {
			r.Began = time.Unix(0, fact.Time).UTC().Truncate(time.Second)
		}
		return state.Apply(fact)
	})
	if err != nil {
		return nil, fmt.Errorf("workspace %s: %w", dir, err)
	}
	past := state.Past(until)
	if !r.Began.IsZero() {
		r.Until = r.since(past.Until)
	}
	r.Pools = past.Pools
	r.Forgotten = past.Forgotten
	for _, p := range past.Pilots {
		r.Pilots = append(r.Pilots, Pilot{
			ID:        int(p.Id),
			Nodes:     int(p.Nodes),
			Pool:      p.Pool,
			System:    p.System,
			Submitted: r.since(p.Submitted),
			Started:   r.since(p.Started),
			Ended:     r.since(p.Finished),
			Held:      p.Held,
		})
	}
	for _, n := range past.Nodes {
		r.Nodes = append(r.Nodes, Node{
			ID:         int(n.Id),
			Pilot:      int(n.Pilot),
			Name:       n.Offer.Name,
			Offer:      resource.From(n.Offer.Resources),
			Attributes: n.Offer.Attributes,
			Joined:     r.since(n.Joined),
			Left:       r.since(n.Left),
			Limit:      time.Duration(max(0, n.Ends-n.Joined)).Round(time.Second),
		})
	}
	lastEdits := map[uint32]uint32{}
	for _, j := range past.Jobs {
		lastEdits[j.Id] = j.LastEdit
		r.Jobs = append(r.Jobs, r.exportJob(j))
	}
	for i, j := range past.Jobs {
		r.Jobs[i].setEarlier(j, lastEdits)
	}
	r.setFollows(past.Jobs)
	return r, nil
}

// since converts a time of the journal, in which 0 means that it has not come.
func (r *Record) since(instant int64) time.Duration {
	if instant == 0 {
		return Never
	}
	return time.Duration(instant - r.Began.UnixNano())
}

func (r *Record) exportJob(j core.PastJob) *Job {
	job := &Job{
		ID:          int(j.Id),
		Spec:        j.Spec,
		Layout:      j.Layout,
		Parent:      int(j.Parent),
		ReplacedBy:  int(j.LastEdit),
		Cancelled:   j.CancelledByUser,
		Interactive: j.Spec.Groups[0].Template.Channel != nil,
		Submitted:   r.since(j.Submitted),
		Finished:    r.since(j.Finished),
		Retries:     exportRetries(j),
		Tasks:       new(view.CountsOf(j.Tasks)),
	}
	for a := range j.Attempts {
		job.Attempts = append(job.Attempts, Attempt{
			Slot:      a.Slot,
			ExitCode:  int32(a.ExitCode),
			State:     states[a.State],
			Nodes:     a.Nodes,
			Start:     r.since(a.Started),
			Duration:  time.Duration(a.Duration),
			CPUTime:   time.Duration(a.CPUTime),
			MilliCPUs: a.Booked.MilliCPUs,
			MilliGPUs: a.Booked.MilliGPUs,
			PeakKiB:   a.PeakKiB,
			Reason:    a.Reason,
		})
	}
	return job
}

// setEarlier makes a job come after the last edit of each that it has named, since only that one is replayed.
func (j *Job) setEarlier(past core.PastJob, lastEdits map[uint32]uint32) {
	edited := func(ids []uint32) (set ranges.Set) {
		for _, id := range ids {
			set.Add(ranges.One(cmp.Or(lastEdits[id], id)))
		}
		return set
	}
	j.After, j.AfterEach, j.AfterAny = edited(past.After), edited(past.AfterEach), edited(past.AfterAny)
}

// setFollows assumes that whoever submitted a job had waited for all jobs that had ended by then. It leaves out those
// that an earlier job follows already, since jobs are submitted in order.
func (r *Record) setFollows(jobs []core.PastJob) {
	ended := slices.DeleteFunc(slices.Clone(jobs), func(j core.PastJob) bool { return j.FirstFinished == 0 })
	slices.SortStableFunc(ended, func(a, b core.PastJob) int { return cmp.Compare(a.FirstFinished, b.FirstFinished) })
	for i, j := range jobs {
		before := sort.Search(len(ended), func(k int) bool { return ended[k].FirstFinished >= j.Submitted })
		for _, earlier := range ended[:before] {
			if earlier.Id < j.Id {
				r.Jobs[i].Follows.Add(ranges.One(earlier.Id))
			}
		}
		ended = ended[before:]
	}
}
