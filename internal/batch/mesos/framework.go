package mesos

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
)

// task is one node of a pilot.
type task struct {
	id string
	// last has no State until Mesos has reported on the task.
	last     status
	launched bool
	// unconfirmed is set until the master answers a question about it.
	unconfirmed bool
}

func (t *task) live() bool { return t.launched && !t.last.ended() }

// framework is what is known of a pilot's tasks. It does no input or output.
type framework struct {
	tasks []*task
	byID  map[string]*task
	need  amounts
	// largest is the most of each resource in an offer that was too small, or nil if there was none.
	largest amounts
	// reconciling is set from a restart until the master has accounted for every task.
	reconciling bool
	// unrecorded is set if nothing says which tasks ran before a restart. Then none may be launched.
	unrecorded bool
}

func newFramework(launch batch.Launch) framework {
	f := framework{byID: map[string]*task{}, need: needs(launch.Pool)}
	for i := range int(launch.Pool.Nodes) {
		t := &task{id: taskID(launch.Tag, i)}
		f.tasks = append(f.tasks, t)
		f.byID[t.id] = t
	}
	return f
}

// restore takes every task for launched, until the master says otherwise.
func (f *framework) restore(updates []status, recorded bool) {
	for _, update := range updates {
		f.update(update)
	}
	for _, t := range f.tasks {
		t.launched = true
	}
	f.markUnconfirmed((*task).live)
	f.reconciling = true
	f.unrecorded = !recorded
}

func (f *framework) markUnconfirmed(which func(*task) bool) {
	for _, t := range f.tasks {
		if t.live() && which(t) {
			t.unconfirmed = true
		}
	}
}

// unconfirmedTasks lists them as a RECONCILE call does.
func (f *framework) unconfirmedTasks() (questions []object) {
	for _, t := range f.tasks {
		if t.unconfirmed {
			questions = append(questions, object{"task_id": id{t.id}})
		}
	}
	return questions
}

func (f *framework) update(s status) {
	t := f.byID[s.TaskID.Value]
	if t == nil {
		return
	}
	// This answers a question that was asked twice, perhaps before a launch.
	if s.unknown() && !t.unconfirmed {
		return
	}
	switch {
	case t.last.ended():
		// The first account of an end stands, unless it lacks the cause.
		hasCause := s.ended() && s.UUID != ""
		if t.last.Reason == reconciled && hasCause {
			t.last = s
		}
	case t.last.State == "" && f.neverReachedAgent(s):
		t.launched = false
	default:
		t.last = s
		t.launched = true
	}
	t.unconfirmed = false
	if f.reconciling {
		f.reconciling = slices.ContainsFunc(f.tasks, func(t *task) bool { return t.unconfirmed })
	}
}

// neverReachedAgent reads the first update of a task.
func (f *framework) neverReachedAgent(s status) bool {
	if s.unknown() {
		return !f.unrecorded
	}
	return s.State == "TASK_LOST" && s.Reason == "REASON_INVALID_OFFERS"
}

// finished does not wait for tasks that found no room while the others ran.
func (f *framework) finished() bool {
	if slices.ContainsFunc(f.tasks, (*task).live) {
		return false
	}
	return slices.ContainsFunc(f.tasks, func(t *task) bool { return t.last.ended() })
}

func (f *framework) wantsOffers() bool {
	return !f.finished() && slices.ContainsFunc(f.tasks, func(t *task) bool { return !t.launched })
}

// place counts as many tasks as fit in an offer as launched, and returns what describe makes of each.
func (f *framework) place(o offer, describe func(name string, resources []object) object) (infos []object) {
	if !f.wantsOffers() {
		return nil
	}
	for _, t := range f.tasks {
		if t.launched {
			continue
		}
		resources := o.take(f.need)
		if resources == nil {
			f.noteTooSmall(o.total())
			break
		}
		info := describe(t.id, resources)
		info["agent_id"] = o.AgentID
		infos = append(infos, info)
		t.launched = true
	}
	return infos
}

func (f *framework) noteTooSmall(offered amounts) {
	for _, name := range resourceNames {
		offered[name] = max(offered[name], f.largest[name])
	}
	f.largest = offered
}

func (f *framework) status(role string) (batch.State, string) {
	var running, waiting int
	var ended, starting status
	for _, t := range f.tasks {
		switch {
		case !t.launched:
			waiting++
		case t.last.ended():
			if !ended.failed() {
				ended = t.last
			}
		case t.last.State == "TASK_RUNNING" || t.last.State == "TASK_KILLING":
			running++
		default:
			starting.State = cmp.Or(t.last.State, "TASK_STAGING")
		}
	}
	finished := f.finished()
	switch {
	case finished && ended.failed():
		return batch.Failed, ended.String()
	case finished:
		return batch.Ended, ended.String()
	case f.reconciling:
		return batch.Unclear, "waiting for the master's account of its tasks"
	case running == len(f.tasks):
		return batch.Running, ""
	case running > 0:
		why := starting.State
		if waiting > 0 {
			why = f.shortage(role)
		}
		why = cmp.Or(ended.String(), why)
		return batch.Running, fmt.Sprintf("%d of %s running: %s", running, text.Count(len(f.tasks), "task"), why)
	case waiting > 0:
		return batch.Queued, f.shortage(role)
	}
	return batch.Queued, starting.State
}

func (f *framework) shortage(role string) string {
	if f.largest == nil {
		return fmt.Sprintf("waiting for an offer of %s to role %s", f.need, role)
	}
	for _, name := range resourceNames {
		if most := f.largest[name]; most < f.need[name] {
			return fmt.Sprintf("no offer so far had %s free: the largest had %s",
				describeAmount(name, f.need[name]), describeAmount(name, most))
		}
	}
	return fmt.Sprintf("no offer so far had all of %s free", f.need)
}
