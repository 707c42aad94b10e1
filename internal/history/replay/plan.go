// Package replay runs a record again, and compares what happens with what did.
package replay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Plan is what a replay submits, in order.
type Plan struct {
	Record  *record.Record
	Batches []*Batch
	// Notes say what is left out or changed.
	Notes []string

	// parents are the jobs whose tasks have submitted others.
	parents map[int]bool
}

// Batch is a recorded job, or the part of it that runs again.
type Batch struct {
	Recorded *record.Job
	Spec     *pb.JobSpec
	Layout   *spec.Layout
	// After must succeed before it starts, and Follows must end before it is submitted.
	After, Follows []*Batch
	// slots has the recorded slot of each task, or is nil if all tasks run again.
	slots       []uint32
	hasOutcomes bool
}

// Choice is which jobs and tasks of a record to take.
type Choice struct {
	// Failed leaves out the tasks that succeeded.
	Failed bool
	// Simulated takes in the jobs that tasks have submitted, and leaves out clusters.
	Simulated bool
}

// NewPlan changes nothing in the record.
func NewPlan(r *record.Record, choice Choice) *Plan {
	p := &Plan{Record: r, parents: map[int]bool{}}
	var follows, cancelled ranges.Set
	leftOut, hasOutcomes, superseded := map[string][]string{}, r.HasOutcomes(), r.Superseded()
	var byID []*Batch
	for _, job := range r.InOrder() {
		p.parents[job.Parent] = true
		// A job that is left out passes on what it followed.
		for _, span := range job.Follows {
			follows.Add(span)
		}
		if job.Cancelled || slices.ContainsFunc(job.After, func(span ranges.Span) bool { return len(cancelled.Within(span)) > 0 }) {
			cancelled.Add(ranges.One(uint32(job.ID)))
		}
		wasCancelled := cancelled.Contains(uint32(job.ID))
		why, whole := whyNot(job, choice, wasCancelled)
		wanted := wantedStates{succeeded: !choice.Failed, failed: true, unfinished: !wasCancelled}
		if superseded[job] && !choice.Simulated && !whole && !job.Succeeded() {
			why, wanted.failed, wanted.unfinished = "what had not succeeded is left to the later job that ran it again", false, false
		}
		if why != "" {
			leftOut[why] = append(leftOut[why], fmt.Sprint(job.ID))
		}
		if whole {
			continue
		}
		if b := newBatch(job, wanted); b != nil {
			b.hasOutcomes, b.Spec.ReplayOf = hasOutcomes, r.Lineage(job)
			b.After, b.Follows, follows = among(byID, job.After), among(byID, follows), nil
			p.Batches, byID = append(p.Batches, b), slices.Insert(byID, firstFrom(byID, job.ID), b)
		}
	}
	for why, jobs := range leftOut {
		p.Notes = append(p.Notes, fmt.Sprintf("job %s: %s", text.Shorten(strings.Join(jobs, ", "), 60), why))
	}
	slices.Sort(p.Notes)
	return p
}

func whyNot(job *record.Job, choice Choice, cancelled bool) (why string, whole bool) {
	cluster := job.Spec.Cluster
	switch {
	case cluster != nil && choice.Simulated:
		return "left out, as a cluster's time depends on its size in a way that the record does not show", true
	case cluster != nil && len(cluster.Driver) == 0:
		return "left out, as it is a cluster whose work came from outside muster", true
	case job.Interactive:
		return "left out, as it ran the functions or the actor of a script", true
	case job.Parent != 0 && !choice.Simulated:
		return "left to the task that submitted it", true
	case cancelled:
		return "only the tasks that had ended before it was cancelled run again", false
	}
	return "", false
}

func firstFrom(byID []*Batch, id int) int {
	first, _ := slices.BinarySearchFunc(byID, id, func(b *Batch, id int) int { return b.Recorded.ID - id })
	return first
}

func among(byID []*Batch, ids ranges.Set) (batches []*Batch) {
	for _, span := range ids {
		batches = append(batches, byID[firstFrom(byID, int(span.Start)):firstFrom(byID, int(span.End))]...)
	}
	return batches
}

// wantedStates say which tasks run again, by how their last attempt ended.
type wantedStates struct{ succeeded, failed, unfinished bool }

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
	old := proto.CloneOf(job.Spec)
	// A task that runs again alone must not empty a file that it shared.
	spec.MarkCollectedFiles(old, states.succeeded)
	b := &Batch{Recorded: job, Spec: &pb.JobSpec{
		Name: old.Name, Environment: job.Spec.Environment, Directory: old.Directory, MaxRunning: old.MaxRunning, MaxFails: old.MaxFails,
		Cluster: old.Cluster, Umask: old.Umask,
	}}
	if old.Cluster != nil && !wanted(0) {
		return nil
	}
	whole, kept := states == wantedStates{true, true, true} || old.Cluster != nil, map[string]bool{}
	for number, group := range old.Groups {
		if fixJob(group, job.ID); whole || b.narrow(group, job.Layout.Span(number), wanted) {
			b.Spec.Groups, kept[group.Name] = append(b.Spec.Groups, group), true
		}
	}
	for _, group := range b.Spec.Groups {
		group.After = slices.DeleteFunc(group.After, func(name string) bool { return !kept[name] })
	}
	if b.Layout = spec.NewLayout(b.Spec); len(kept) == 0 {
		return nil
	}
	return b
}

// narrow leaves a group its wanted tasks, with their own indices, and reports whether there are any.
func (b *Batch) narrow(group *pb.Group, span ranges.Span, wanted func(slot uint32) bool) bool {
	layout, lone, before := b.Recorded.Layout, spec.IsLone(group), len(b.slots)
	if group.Array = nil; group.Items != nil {
		group.Items.Cells = nil
	}
	for slot := span.Start; slot < span.End; slot++ {
		if !wanted(slot) {
			continue
		}
		if b.slots = append(b.slots, slot); !lone {
			group.Array = spec.AppendIndex(group.Array, layout.OwnIndex(slot))
		}
		if group.Items != nil {
			group.Items.Cells = append(group.Items.Cells, layout.Row(slot)...)
		}
	}
	return len(b.slots) > before
}

// RecordedSlot is where a task of the batch was in its job.
func (b *Batch) RecordedSlot(slot uint32) uint32 {
	if b.slots == nil {
		return slot
	}
	return b.slots[slot]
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

// Tasks counts those of all batches.
func (p *Plan) Tasks() (tasks int) {
	for _, b := range p.Batches {
		tasks += b.Tasks()
	}
	return tasks
}

// templates returns a task's own, and those of its roles.
func templates(task *pb.Template) []*pb.Template {
	if task.Gang == nil {
		return []*pb.Template{task}
	}
	return append(spec.Templates(task), task)
}

// ChoosePools gives each task the pool that choose returns for its recorded one, where "" is none.
func (p *Plan) ChoosePools(choose func(recorded string) string) {
	for _, b := range p.Batches {
		for _, group := range b.Spec.Groups {
			pool := choose(group.Template.Pool)
			for _, t := range templates(group.Template) {
				t.Pool = pool
			}
		}
	}
}

// CheckValues refuses a plan with a job that would be refused, before any other has run.
func (p *Plan) CheckValues() error {
	for _, b := range p.Batches {
		err := spec.CheckValues(b.Spec)
		if fault, inRow := errors.AsType[*spec.RowError](err); inRow {
			group, _ := errors.AsType[*spec.GroupError](err)
			err = fmt.Errorf("the item of index %d: %w", b.Layout.OwnIndex(b.Layout.Span(group.Group).Start+uint32(fault.Row)), fault.Err)
		}
		if err != nil {
			return fmt.Errorf("%s of the record: %w", b.Title(), err)
		}
	}
	return nil
}
