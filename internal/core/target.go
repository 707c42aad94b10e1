package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Target is a job, or some of its tasks.
type Target struct {
	job *job
	// layout is the job's as it was found: a cluster's changes.
	layout *spec.Layout
	span   ranges.Span
	// suffix is what followed the job's name.
	suffix string
}

// Find reads JOB, JOB.INDEX or JOB.NAME.
func (c *Core) Find(name string) (Target, error) {
	j, err := c.findJob(name)
	if err == nil {
		return Target{job: j, layout: j.layout, span: j.span()}, nil
	}
	// Names of jobs and of tasks may both hold dots.
	for dot := strings.LastIndexByte(name, '.'); dot > 0; dot = strings.LastIndexByte(name[:dot], '.') {
		if j, err = c.findJob(name[:dot]); err == nil {
			return j.findTasks(name[dot+1:])
		}
	}
	return Target{}, err
}

func (j *job) findTasks(name string) (Target, error) {
	span, isFound := j.layout.Find(name)
	if !isFound {
		return Target{}, fmt.Errorf("job %d has no task %q: `muster tasks %d` lists them", j.id, name, j.id)
	}
	return Target{job: j, layout: j.layout, span: span, suffix: name}, nil
}

// findJob reads a job's number, its name, or "last".
func (c *Core) findJob(name string) (*job, error) {
	if j := c.jobsByName[name]; j != nil {
		return j, nil
	}
	if len(c.jobs) == 0 {
		return nil, fmt.Errorf("there is no job %q: this workspace has no jobs yet", name)
	}
	if name == "last" {
		for _, j := range slices.Backward(c.jobs) {
			if !j.isForgotten {
				return j, nil
			}
		}
	}
	number, _ := strconv.ParseUint(name, 10, 32)
	j, err := numbered(c.jobs, "job", uint32(number))
	if err != nil {
		hint := text.Suggest(name, slices.Sorted(maps.Keys(c.jobsByName)))
		return nil, fmt.Errorf("there is no job %q%s", name, cmp.Or(hint, ": `muster jobs` lists them"))
	}
	if j.isForgotten {
		return nil, forgottenError(j.id)
	}
	return j, nil
}

func (t Target) isWholeJob() bool  { return t.suffix == "" }
func (t Target) isOneTask() bool   { return t.span.Len() == 1 }
func (t Target) slots() ranges.Set { return ranges.Set{t.span} }

// Job describes the target's job.
func (t Target) Job() *pb.Job { return t.job.view() }

// String names the target in a way that later jobs cannot change.
func (t Target) String() string {
	if t.isWholeJob() {
		return fmt.Sprint(t.job.id)
	}
	return fmt.Sprintf("%d.%s", t.job.id, t.suffix)
}

// State is that of the target's tasks taken together.
func (t Target) State() pb.TaskState {
	switch {
	case t.isWholeJob():
		return t.job.state()
	case t.isOneTask():
		return t.job.stateOf(t.span.Start)
	}
	return t.job.groupOf(t.span.Start).tasks.state()
}

// Includes reports whether a task is part of the target. Like Layout, it may be used while the core moves on.
func (t Target) Includes(job, slot uint32) bool {
	return job == t.job.id && slot >= t.span.Start && slot < t.span.End
}

// Layout numbers the tasks of the target's job.
func (t Target) Layout() *spec.Layout { return t.layout }

// Attempts counts those that a target of one task has begun.
func (t Target) Attempts() uint32 {
	if !t.isOneTask() {
		return 0
	}
	return t.job.ledger.peek(t.span.Start).attempts
}
