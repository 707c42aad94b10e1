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
	// doubted is set until the master answers a question about it.
	doubted bool
}

func (t *task) live() bool { return t.launched && !t.last.ended() }

// framework is what is known of a pilot's tasks. It does no input or output.
type framework struct {
	tasks []*task
	byID  map[string]*task
	need  amounts
	// largest is the most of each resource in an offer that was too small, or nil if there was none.
	largest amounts
	// unsure is set from a restart until the master has accounted for every task.
	unsure bool
	// unrecorded is set if nothing says which tasks ran before a restart. Then none may be launched.
	unrecorded bool
}

func newFramework(launch batch.Launch) framework {
	f := framework{byID: map[string]*task{}, need: needs(launch.Pool)}
	for i := range int(launch.Pool.Nodes) {
		t := &task{id: taskID(launch.Tag, i)}
		f.tasks, f.byID[t.id] = append(f.tasks, t), t
	}
	return f
}

// recall takes every task for launched, until the master says otherwise.
func (f *framework) recall(updates []status, recorded bool) {
	for _, update := range updates {
		f.update(update)
	}
	for _, t := range f.tasks {
		t.launched = true
	}
	f.doubt((*task).live)
	f.unsure, f.unrecorded = true, !recorded
}

func (f *framework) doubt(which func(*task) bool) {
	for _, t := range f.tasks {
		t.doubted = t.doubted || t.live() && which(t)
	}
}

func (f *framework) doubted() (questions []object) {
	for _, t := range f.tasks {
		if t.doubted {
			questions = append(questions, object{"task_id": id{t.id}})
		}
	}
	return questions
}

func (f *framework) update(s status) {
	t := f.byID[s.TaskID.Value]
	switch {
	case t == nil, s.unknown() && !t.doubted:
		// The latter answers a question that was asked twice, perhaps before a launch.
		return
	case t.last.ended():
		// The first account of an end stands, unless it lacks the cause.
		if t.last.Reason == reconciled && s.ended() && s.UUID != "" {
			t.last = s
		}
	case t.last.State == "" && (s.unknown() && !f.unrecorded || s.State == "TASK_LOST" && s.Reason == "REASON_INVALID_OFFERS"):
		// It never reached an agent.
		t.launched = false
	default:
		t.last, t.launched = s, true
	}
	t.doubted = false
	f.unsure = f.unsure && slices.ContainsFunc(f.tasks, func(t *task) bool { return t.doubted })
}

// over does not wait for tasks that found no room while the others ran.
func (f *framework) over() bool {
	return !slices.ContainsFunc(f.tasks, (*task).live) && slices.ContainsFunc(f.tasks, func(t *task) bool { return t.last.ended() })
}

func (f *framework) wantsOffers() bool {
	return !f.over() && slices.ContainsFunc(f.tasks, func(t *task) bool { return !t.launched })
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
		infos, t.launched = append(infos, info), true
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
	switch over := f.over(); {
	case over && ended.failed():
		return batch.Failed, ended.String()
	case over:
		return batch.Ended, ended.String()
	case f.unsure:
		return batch.Unclear, "waiting for the master's account of its tasks"
	case running == len(f.tasks):
		return batch.Running, ""
	case running > 0:
		why := starting.State
		if waiting > 0 {
			why = f.shortage(role)
		}
		return batch.Running, fmt.Sprintf("%d of %s running: %s", running, text.Count(len(f.tasks), "task"), cmp.Or(ended.String(), why))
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
			return fmt.Sprintf("no offer so far had %s free: the largest had %s", describeAmount(name, f.need[name]), describeAmount(name, most))
		}
	}
	return fmt.Sprintf("no offer so far had all of %s free", f.need)
}
