package ranges

import (
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Tasks is a set of slots for each of several jobs.
type Tasks map[uint32]Set

// TasksFrom reads a list of slots.
func TasksFrom(list ...*pb.Slots) Tasks {
	tasks := Tasks{}
	for _, slots := range list {
		for _, span := range From(slots) {
			tasks.Add(slots.GetJob(), span)
		}
	}
	return tasks
}

// Add puts slots of a job in the set.
func (t Tasks) Add(job uint32, span Span) {
	set := t[job]
	set.Add(span)
	t[job] = set
}

// Contains reports whether the task is in the set.
func (t Tasks) Contains(job, slot uint32) bool { return t[job].Contains(slot) }

// List returns the slots, job after job.
func (t Tasks) List() []*pb.Slots {
	var list []*pb.Slots
	for _, job := range slices.Sorted(maps.Keys(t)) {
		list = append(list, t[job].Of(job))
	}
	return list
}
