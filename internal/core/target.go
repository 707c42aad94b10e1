package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/output"
)

// Target is a job, or some of its tasks.
type Target struct {
	job *job
	// layout is the job's as it was found: a cluster's changes.
	layout  *spec.Layout
	aliases []*pb.Reuse
	// chosen has its tasks, and span reaches from the first of them to the last.
	chosen ranges.Set
	span   ranges.Span
	// isListed is set if ranges or a constraint have picked the tasks, which is as if each had been named.
	isListed bool
	// suffix is what followed the job's name.
	suffix string
}

// Find reads JOB, JOB.RANGES, JOB.NAME or JOB.NAME[RANGES].
func (c *Core) Find(name string) (Target, error) {
	// Names of jobs and of tasks may both hold dots.
	jobName := name
	for {
		j := c.jobNamed(jobName)
		dot := strings.LastIndexByte(jobName, '.')
		switch {
		case j == nil && dot > 0:
			jobName = jobName[:dot]
		case j == nil:
			return Target{}, c.noSuchJob(jobName)
		case j.isForgotten:
			return Target{}, forgottenError(j.id)
		case jobName == name:
			return Target{job: j, layout: j.layout, aliases: j.aliases, chosen: j.allSlots(), span: j.span()}, nil
		default:
			return j.findTasks(name[len(jobName)+1:])
		}
	}
}

func (j *job) findTasks(name string) (Target, error) {
	target := Target{job: j, layout: j.layout, aliases: j.aliases, suffix: name}
	if span, isFound := j.layout.Find(name); isFound {
		target.chosen, target.span = ranges.Set{span}, span
		return target, nil
	}
	slots, err := j.layout.FindRanges(name)
	if errors.Is(err, spec.ErrNoTask) {
		return Target{}, fmt.Errorf("job %d has no task %q: `muster tasks %d` lists them", j.id, name, j.id)
	}
	if err != nil {
		return Target{}, fmt.Errorf("tasks %d.%s: %w", j.id, text.Shorten(name, 60), err)
	}
	return target.listing(slots), nil
}

// listing returns the target with other tasks, of which there may be none.
func (t Target) listing(slots ranges.Set) Target {
	t.chosen, t.span, t.isListed = slots, ranges.Span{}, true
	if len(slots) > 0 {
		t.span = ranges.Span{Start: slots[0].Start, End: slots[len(slots)-1].End}
	}
	return t
}

// findChanged returns the tasks that a cancel or a retry is for.
func (c *Core) findChanged(request *pb.ChangeRequest) (Target, error) {
	target, err := c.Find(request.Target)
	if err != nil || request.Only == nil {
		return target, err
	}
	var slots ranges.Set
	for _, span := range ranges.From(request.Only) {
		slots.AddAll(target.chosen.Within(span))
	}
	return target.listing(slots), nil
}

// retriable lists the target's tasks that a retry runs again.
func (t Target) retriable() ranges.Set {
	if !t.isListed {
		return t.job.retriable(t.span)
	}
	return slotsWhere(t.chosen, func(slot uint32) bool {
		phase := t.job.phaseOf(slot)
		return phase == phaseFailed || phase == phaseCancelled
	})
}

// findJob reads a job's number, its name, or "last".
func (c *Core) findJob(name string) (*job, error) {
	j := c.jobNamed(name)
	if j == nil {
		return nil, c.noSuchJob(name)
	}
	if j.isForgotten {
		return nil, forgottenError(j.id)
	}
	return j, nil
}

// jobNamed may return nil, or a job that has been forgotten.
func (c *Core) jobNamed(name string) *job {
	if j := c.jobsByName[name]; j != nil {
		return j
	}
	if name == "last" {
		for _, j := range slices.Backward(c.jobs) {
			if !j.isForgotten {
				return j
			}
		}
	}
	number, _ := strconv.ParseUint(name, 10, 32)
	j, _ := numbered(c.jobs, "job", uint32(number))
	return j
}

// noSuchJob compares the name with all others, which is too slow for a lookup that goes on.
func (c *Core) noSuchJob(name string) error {
	if len(c.jobs) == 0 {
		return fmt.Errorf("there is no job %q: this workspace has no jobs yet", name)
	}
	hint := text.Suggest(name, slices.Sorted(maps.Keys(c.jobsByName)))
	return fmt.Errorf("there is no job %q%s", name, cmp.Or(hint, ": `muster jobs` lists them"))
}

func (t Target) isWholeJob() bool  { return t.suffix == "" && !t.isListed }
func (t Target) isOneTask() bool   { return t.span.Len() == 1 }
func (t Target) slots() ranges.Set { return t.chosen }

// isWithin reports whether the target has tasks, and all of them are the group's.
func (t Target) isWithin(g *group) bool {
	return t.span.Len() > 0 && t.span.Start >= g.span.Start && t.span.End <= g.span.End
}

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
	var tasks counts
	for g, span := range t.job.byGroup(t.chosen) {
		if span == g.span {
			tasks[g.tasks.state()]++
			continue
		}
		for slot := span.Start; slot < span.End; slot++ {
			tasks[t.job.stateOf(slot)]++
		}
	}
	return tasks.state()
}

// IsFinished reports whether all its tasks have ended. While many of a range wait, it is much quicker than State.
func (t Target) IsFinished() bool {
	if t.isListed {
		last := t.span.End - 1
		if t.job.stateOf(last) == waiting {
			return false
		}
	}
	state := t.State()
	return state != waiting && state != running
}

// Own returns a block of the log with the slot that its task has in the target's job, and whether that task is part of
// the target. Like Layout, it may be used while the core moves on.
func (t Target) Own(b output.Block) (_ output.Block, isIncluded bool) {
	if b.Job != t.job.id {
		slot, isReused := slotFor(t.aliases, taskKey{b.Job, b.Slot})
		if !isReused {
			return b, false
		}
		b.Job, b.Slot = t.job.id, slot
	}
	return b, t.chosen.Contains(b.Slot)
}

// Layout numbers the tasks of the target's job.
func (t Target) Layout() *spec.Layout { return t.layout }

// Span reaches from the target's first task to its last.
func (t Target) Span() ranges.Span { return t.span }

// Attempts counts those that a target of one task has begun.
func (t Target) Attempts() uint32 {
	if !t.isOneTask() {
		return 0
	}
	return t.job.ledger.peek(t.span.Start).attempts
}
