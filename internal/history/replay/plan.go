// Package replay runs a record again, and compares what happens with what did.
//
// NewPlan picks the tasks that run again, as a Batch for each recorded job. Plan.Move and Plan.Fit suit them to this
// site. A Run submits them in order, and gives an Outcome for each batch and a Summary of all. A Bookmark lets an
// interrupted run go on.
package replay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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

// Choice is which jobs and tasks of a record to take.
type Choice struct {
	// Failed leaves out the tasks that succeeded.
	Failed bool
	// Simulated takes in the jobs that tasks have submitted, and leaves out clusters.
	Simulated bool
}

// NewPlan picks the tasks that run again. It changes nothing in the record.
func NewPlan(r *record.Record, choice Choice) *Plan {
	p := &Plan{Record: r, parents: map[int]bool{}}
	hasOutcomes := r.HasOutcomes()
	superseded := r.Superseded()
	jobsByNote := map[string][]string{}
	var planned batchesByID
	var follows, cancelled ranges.Set
	for _, job := range r.InOrder() {
		p.parents[job.Parent] = true
		// A job that is left out passes on what it followed to the next that runs.
		for _, span := range job.Follows {
			follows.Add(span)
		}
		wasCancelled := job.Cancelled || overlap(job.After, cancelled)
		if wasCancelled {
			cancelled.Add(ranges.One(uint32(job.ID)))
		}
		if note := choice.whyLeftOut(job); note != "" {
			jobsByNote[note] = append(jobsByNote[note], fmt.Sprint(job.ID))
			continue
		}
		wanted, note := choice.statesOf(job, wasCancelled, superseded[job])
		if note != "" {
			jobsByNote[note] = append(jobsByNote[note], fmt.Sprint(job.ID))
		}
		b := newBatch(job, wanted)
		if b == nil {
			continue
		}
		b.hasOutcomes = hasOutcomes
		b.Spec.ReplayOf = r.Lineage(job)
		b.After = planned.among(job.After)
		b.AfterEach = planned.among(job.AfterEach)
		b.AfterAny = planned.among(job.AfterAny)
		b.Follows = planned.among(follows)
		follows = nil
		p.Batches = append(p.Batches, b)
		planned = slices.Insert(planned, planned.search(job.ID), b)
	}
	for note, jobs := range jobsByNote {
		p.Notes = append(p.Notes, fmt.Sprintf("job %s: %s", text.Shorten(strings.Join(jobs, ", "), 60), note))
	}
	slices.Sort(p.Notes)
	return p
}

func overlap(a, b ranges.Set) bool {
	return slices.ContainsFunc(a, func(span ranges.Span) bool { return len(b.Within(span)) > 0 })
}

// whyLeftOut returns "" unless the whole job is left out.
func (c Choice) whyLeftOut(job *record.Job) string {
	cluster := job.Spec.Cluster
	switch {
	case cluster != nil && c.Simulated:
		return "left out, as a cluster's time depends on its size in a way that the record does not show"
	case cluster != nil && len(cluster.Driver) == 0:
		return "left out, as it is a cluster whose work came from outside muster"
	case job.ReplacedBy != 0:
		return "left out, as an edit has taken its place"
	case job.Interactive:
		return "left out, as it ran the functions or the actor of a script"
	case job.Parent != 0 && !c.Simulated:
		return "left to the task that submitted it"
	}
	return ""
}

// statesOf says which of a job's tasks run again, with a note if that is fewer than the user would expect.
func (c Choice) statesOf(job *record.Job, cancelled, superseded bool) (_ wantedStates, note string) {
	leftToLaterRound := superseded && !c.Simulated && !job.Succeeded()
	switch {
	case leftToLaterRound:
		note = "what had not succeeded is left to the later job that ran it again"
		return wantedStates{succeeded: !c.Failed}, note
	case cancelled:
		note = "only the tasks that had ended before it was cancelled run again"
		return wantedStates{succeeded: !c.Failed, failed: true}, note
	}
	return wantedStates{succeeded: !c.Failed, failed: true, unfinished: true}, ""
}

// batchesByID is sorted by the ids of the recorded jobs.
type batchesByID []*Batch

// search returns the place of the first batch with that id or a higher one.
func (list batchesByID) search(id int) int {
	place, _ := slices.BinarySearchFunc(list, id, func(b *Batch, id int) int { return b.Recorded.ID - id })
	return place
}

func (list batchesByID) among(ids ranges.Set) (batches []*Batch) {
	for _, span := range ids {
		batches = append(batches, list[list.search(int(span.Start)):list.search(int(span.End))]...)
	}
	return batches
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
			slot := b.Layout.Span(group.Group).Start + uint32(fault.Row)
			err = fmt.Errorf("the item of index %d: %w", b.Layout.OwnIndex(slot), fault.Err)
		}
		if err != nil {
			return fmt.Errorf("%s of the record: %w", b.Title(), err)
		}
	}
	return nil
}
