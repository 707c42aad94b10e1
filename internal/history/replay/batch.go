package replay

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Batch is a recorded job, or the part of it that runs again.
type Batch struct {
	Recorded *record.Job
	Spec     *pb.JobSpec
	Layout   *spec.Layout
	// After must succeed before it starts, and Follows must end before it is submitted.
	After, Follows []*Batch
	// AfterEach and AfterAny are as the flags of those names.
	AfterEach, AfterAny []*Batch
	// slots has the recorded slot of each task, or is nil if all tasks run again.
	slots []uint32
	// hasOutcomes is set if any task of the whole record has run, so that there is something to compare with.
	hasOutcomes bool
}

// wantedStates say which tasks run again, by how their last attempt ended.
type wantedStates struct{ succeeded, failed, unfinished bool }

func (w wantedStates) all() bool { return w.succeeded && w.failed && w.unfinished }

func (w wantedStates) has(state record.State) bool {
	switch state {
	case record.Succeeded:
		return w.succeeded
	case record.Failed:
		return w.failed
	}
	return w.unfinished
}

// newBatch returns nil if no task is wanted.
func newBatch(job *record.Job, states wantedStates) *Batch {
	wanted := func(slot uint32) bool { return states.has(job.Last(slot).State) }
	// A cluster runs as a whole or not at all, and its first task, the head, decides.
	isCluster := job.Spec.Cluster != nil
	if isCluster && !wanted(0) {
		return nil
	}
	recorded := proto.CloneOf(job.Spec)
	// A task that runs again alone must not empty a file that it shared.
	spec.MarkCollectedFiles(recorded, states.succeeded)
	b := &Batch{Recorded: job, Spec: &pb.JobSpec{
		Name:          recorded.Name,
		Environment:   job.Spec.Environment,
		Directory:     recorded.Directory,
		MaxRunning:    recorded.MaxRunning,
		MaxFails:      recorded.MaxFails,
		FinishRunning: recorded.FinishRunning,
		OnFinish:      recorded.OnFinish,
		Cluster:       recorded.Cluster,
		Umask:         recorded.Umask,
	}}
	keepsAll := isCluster || states.all()
	kept := map[string]bool{}
	for number, group := range recorded.Groups {
		keepJobNumber(group, job.ID)
		if !keepsAll {
			if left := b.narrow(group, job.Layout.Span(number), wanted); left == 0 {
				continue
			}
		}
		b.Spec.Groups = append(b.Spec.Groups, group)
		kept[group.Name] = true
	}
	if len(kept) == 0 {
		return nil
	}
	isLeftOut := func(name string) bool { return !kept[name] }
	for _, group := range b.Spec.Groups {
		group.After = slices.DeleteFunc(group.After, isLeftOut)
		group.AfterEach = slices.DeleteFunc(group.AfterEach, isLeftOut)
		group.AfterAny = slices.DeleteFunc(group.AfterAny, isLeftOut)
	}
	b.Layout = spec.NewLayout(b.Spec)
	return b
}

// narrow leaves a group its wanted tasks, with their own indices, and returns how many they are.
func (b *Batch) narrow(group *pb.Group, span ranges.Span, wanted func(slot uint32) bool) (left int) {
	layout := b.Recorded.Layout
	hasIndices := !spec.IsSingleTask(group)
	group.Array = nil
	if group.Items != nil {
		group.Items.Rows = nil
	}
	for slot := span.Start; slot < span.End; slot++ {
		if !wanted(slot) {
			continue
		}
		left++
		b.slots = append(b.slots, slot)
		if hasIndices {
			group.Array = spec.AppendIndex(group.Array, layout.OwnIndex(slot))
		}
		if group.Items != nil {
			group.Items.Rows = append(group.Items.Rows, layout.PackedRow(slot))
		}
	}
	return left
}

// NameEarlier puts into the Spec the jobs that it comes after, given the id that each batch has got.
func (b *Batch) NameEarlier(idOf func(*Batch) string) {
	names := func(earlier []*Batch) (ids []string) {
		for _, other := range earlier {
			ids = append(ids, idOf(other))
		}
		return ids
	}
	b.Spec.After = names(b.After)
	b.Spec.AfterEach = names(b.AfterEach)
	b.Spec.AfterAny = names(b.AfterAny)
}

// RecordedSlot is where a task of the batch was in its job.
func (b *Batch) RecordedSlot(slot uint32) uint32 {
	if b.slots == nil {
		return slot
	}
	return b.slots[slot]
}

// ownIndices returns the batch's for those of some recorded ones that run again.
func (b *Batch) ownIndices(recorded []int64) (indices []string) {
	for slot := range b.Layout.Size() {
		if _, isAmong := slices.BinarySearch(recorded, b.Recorded.Layout.Index(b.RecordedSlot(slot))); isAmong {
			indices = append(indices, fmt.Sprint(b.Layout.Index(slot)))
		}
	}
	return indices
}

// Tasks counts a cluster as one.
func (b *Batch) Tasks() int {
	if b.Spec.Cluster != nil {
		return 1
	}
	return int(b.Layout.Size())
}

// Title names the batch by its job in the record.
func (b *Batch) Title() string {
	if b.Spec.Name == "" {
		return fmt.Sprint("job ", b.Recorded.ID)
	}
	return fmt.Sprintf("job %d (%s)", b.Recorded.ID, b.Spec.Name)
}
