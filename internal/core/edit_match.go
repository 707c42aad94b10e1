package core

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// mostEdited bounds a job whose tasks are compared one by one.
const mostEdited = 10_000_000

// These say why a resume runs a task of an edit.
const (
	hasChanged       = "what it runs has changed"
	isNewOrChanged   = "it is new, or its row has changed"
	followsChange    = "what it comes after has changed"
	mayBeOverwritten = "a later run of its step may have overwritten its result"
)

// An identity is what a task runs, and what those run that it comes directly after.
type identity struct {
	own    spec.Print
	before uint64
}

// identities takes the number that {job} stands for.
func identities(job *pb.JobSpec, id uint32, flow *spec.Flow) []identity {
	prints := make([]spec.Print, 0, flow.Size())
	for number := range job.Groups {
		prints = append(prints, spec.Prints(job, id, flow.Layout, number)...)
	}
	all := make([]identity, len(prints))
	for slot, before := range flow.Before(prints) {
		all[slot] = identity{prints[slot], before}
	}
	return all
}

// A matcher finds, for each task of an edit, the same task in the jobs before it.
type matcher struct {
	*resumePlan
	wanted []identity
	// unmatched has the tasks that have none yet, in order, by identity.
	unmatched map[identity][]uint32
	sources   []taskKey
	// why has the tasks that run, by their reason.
	why map[string][]uint32
	// overwritten have a success in a job before the last, which may no longer hold.
	overwritten []uint32
}

// matchTasks starts the plan for an edit.
func (c *Core) matchTasks(old *job, p *resumePlan) error {
	if max(p.flow.Size(), old.layout.Size()) > mostEdited {
		return fmt.Errorf("a job of over %s tasks cannot be resumed with changes: choose another --name",
			text.Number(mostEdited))
	}
	m := &matcher{resumePlan: p, why: map[string][]uint32{}, sources: make([]taskKey, p.flow.Size())}
	m.wanted = identities(p.next.Spec, p.next.Job, p.flow)
	m.unmatched = make(map[identity][]uint32, len(m.wanted))
	for slot, wanted := range m.wanted {
		m.unmatched[wanted] = append(m.unmatched[wanted], uint32(slot))
	}
	p.sourceOf = func(slot uint32) taskKey { return m.sources[slot] }

	had := identities(old.spec, old.id, spec.NewFlow(old.spec))
	// Among tasks that are all the same, successes go first.
	for _, isSuccess := range []bool{true, false} {
		for slot, identity := range had {
			if (old.phaseOf(uint32(slot)) == phaseSucceeded) == isSuccess {
				m.match(old, uint32(slot), identity)
			}
		}
	}
	recovered := c.lookBack(old, m)
	m.explainRest(old, had)
	p.kept = ranges.Set{{End: p.flow.Size()}}
	p.spent, p.continuing = sorted(m.why[markSpent]), sorted(m.why[markContinuing])
	p.kept.RemoveAll(p.spent)
	for _, reason := range slices.Sorted(maps.Keys(m.why)) {
		if reason != markSpent && reason != markContinuing {
			p.add(sorted(m.why[reason]), reason)
		}
	}
	m.dropOvertaken(recovered)
	return nil
}

// These stand among the reasons while tasks are matched.
const markSpent, markContinuing = "spent", "continuing"

func sorted(slots []uint32) (set ranges.Set) {
	slices.Sort(slots)
	for _, slot := range slots {
		set.Add(ranges.One(slot))
	}
	return set
}

// take returns the first task of the edit that has an identity and no match.
func (m *matcher) take(wanted identity) (slot uint32, isFound bool) {
	slots := m.unmatched[wanted]
	switch len(slots) {
	case 0:
		return 0, false
	case 1:
		delete(m.unmatched, wanted)
	default:
		m.unmatched[wanted] = slots[1:]
	}
	return slots[0], true
}

func (m *matcher) note(slot uint32, reason string) { m.why[reason] = append(m.why[reason], slot) }

func (m *matcher) match(old *job, from uint32, had identity) {
	slot, isFound := m.take(had)
	if !isFound {
		return
	}
	m.sources[slot] = old.sourceOf(from)
	isOnce := m.next.Spec.Groups[m.flow.Group(slot)].Template.AtMostOnce
	switch phase := old.phaseOf(from); {
	case phase == phaseSucceeded && old.outdated.Contains(from):
		m.note(slot, isOutdated)
	case phase == phaseSucceeded:
	case isOnce && phase.isFinal() && old.ledger.peek(from).hasResult():
		m.note(slot, markSpent)
	case phase == phaseFailed:
		m.note(slot, hasFailed)
	case old.continuedFrom(from) != 0:
		m.sources[slot] = taskKey{old.id, from}
		m.note(slot, markContinuing)
		m.note(slot, isUnfinished)
	case phase == phaseCancelled:
		m.note(slot, wasCancelled)
	default:
		m.note(slot, isUnfinished)
	}
}

// lookBack finds successes that an edit has left out, as when a few rows are tried alone. It returns the tasks that
// have got one, by its job.
func (c *Core) lookBack(newest *job, m *matcher) map[uint32][]uint32 {
	recovered := map[uint32][]uint32{}
	var since []*job
	for j := newest; j.replaces != 0 && len(m.unmatched) > 0 && !c.jobs[j.replaces-1].isForgotten; {
		since = append(since, j)
		j = c.jobs[j.replaces-1]
		dropped := j.droppedSuccesses(since[len(since)-1])
		if len(dropped) == 0 {
			continue
		}
		had := identities(j.spec, j.id, spec.NewFlow(j.spec))
		isOverwritten := j.overwrittenBy(since)
		for from := range dropped.All() {
			slot, isFound := m.take(had[from])
			switch {
			case !isFound:
			case j.outdated.Contains(from):
				m.note(slot, isOutdated)
			case c.jobs[j.sourceOf(from).job-1].isForgotten || isOverwritten(from):
				m.overwritten = append(m.overwritten, slot)
			default:
				m.sources[slot] = j.sourceOf(from)
				recovered[j.id] = append(recovered[j.id], slot)
			}
		}
	}
	return recovered
}

// droppedSuccesses lists those of a job that its edit has not taken over.
func (j *job) droppedSuccesses(edit *job) ranges.Set {
	return slotsWhere(j.allSlots(), func(slot uint32) bool {
		if j.ledger.peek(slot).phase != phaseSucceeded {
			return false
		}
		_, isTaken := edit.slotFor(j.sourceOf(slot))
		return !isTaken
	})
}

// overwrittenBy returns whether a task's result may have been overwritten by later edits. That is so if one of them has
// begun a task of its step, unless keys or declared results tell the two apart. A step with a new name may be any.
func (j *job) overwrittenBy(edits []*job) func(slot uint32) bool {
	type task struct {
		group *group
		key   string
	}
	whole, single := map[*group]bool{}, map[task]bool{}
	for _, edit := range edits {
		same := map[*group]*group{}
		for slot := range edit.ledger.attempts {
			later := edit.groupOf(slot)
			if _, isKnown := same[later]; !isKnown {
				same[later] = j.groupNamed(later.spec.Name)
			}
			switch g := same[later]; {
			case g == nil:
				return func(uint32) bool { return true }
			case spec.SameKey(g.spec, later.spec):
				single[task{g, edit.layout.Key(slot)}] = true
			case len(g.spec.Template.Creates) == 0 || len(later.spec.Template.Creates) == 0:
				whole[g] = true
			}
		}
	}
	return func(slot uint32) bool {
		g := j.groupOf(slot)
		return whole[g] || single[task{g, j.layout.Key(slot)}]
	}
}

// dropOvertaken runs the recovered tasks that come after one which has run since.
func (m *matcher) dropOvertaken(recovered map[uint32][]uint32) {
	for _, id := range slices.Sorted(maps.Keys(recovered)) {
		newer := slotsWhere(m.kept, func(slot uint32) bool { return m.sources[slot].job > id })
		m.add(sorted(recovered[id]).Common(m.flow.Later(newer)), followsChange)
	}
}

// explainRest gives a reason to the tasks that no earlier one is the same as.
func (m *matcher) explainRest(old *job, had []identity) {
	if len(m.unmatched)+len(m.overwritten) == 0 {
		return
	}
	type task struct{ step, name string }
	nameOf := func(job *pb.JobSpec, layout *spec.Layout, slot uint32) task {
		step := job.Groups[layout.Group(slot)]
		if row := layout.Row(slot); row != nil {
			return task{step.Name, cmp.Or(layout.Key(slot), string(bytes.Join(row, []byte{0})))}
		}
		if spec.IsSingleTask(step) {
			return task{step: step.Name}
		}
		return task{step.Name, fmt.Sprint(layout.OwnIndex(slot))}
	}
	prints, names, steps := map[spec.Print]bool{}, map[task]bool{}, map[string]bool{}
	for slot, identity := range had {
		name := nameOf(old.spec, old.layout, uint32(slot))
		prints[identity.own], names[name], steps[name.step] = true, true, true
	}
	explain := func(slot uint32, otherwise string) {
		name, wanted := nameOf(m.next.Spec, m.flow.Layout, slot), m.wanted[slot]
		switch {
		case prints[wanted.own] && wanted.before != 0:
			m.note(slot, followsChange)
		case names[name]:
			m.note(slot, hasChanged)
		case otherwise == isNew && steps[name.step] && m.flow.Row(slot) != nil && m.flow.Key(slot) == "":
			m.note(slot, isNewOrChanged)
		default:
			m.note(slot, otherwise)
		}
	}
	for _, slot := range m.overwritten {
		explain(slot, mayBeOverwritten)
	}
	for _, slots := range m.unmatched {
		for _, slot := range slots {
			explain(slot, isNew)
		}
	}
}
