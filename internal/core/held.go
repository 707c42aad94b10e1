package core

import "github.com/muster-hpc/muster/internal/model/ranges"

// heldTasks are the single tasks on one node. They come and go in runs, so as ranges they take little memory, and
// little time for each. The zero value is empty.
type heldTasks struct {
	byJob map[uint32]*heldSlots
}

type heldSlots struct {
	job   *job
	slots ranges.Set
}

func (h *heldTasks) add(j *job, span ranges.Span) {
	if h.byJob == nil {
		h.byJob = map[uint32]*heldSlots{}
	}
	held := h.byJob[j.id]
	if held == nil {
		held = &heldSlots{job: j}
		h.byJob[j.id] = held
	}
	held.slots.Add(span)
}

func (h *heldTasks) remove(task taskKey) {
	held := h.byJob[task.job]
	if held == nil {
		return
	}
	held.slots.Remove(ranges.One(task.slot))
	if len(held.slots) == 0 {
		delete(h.byJob, task.job)
	}
}

// groupOf returns nil for a task that is not held.
func (h *heldTasks) groupOf(task taskKey) *group {
	held := h.byJob[task.job]
	if held == nil || !held.slots.Contains(task.slot) {
		return nil
	}
	return held.job.groupOf(task.slot)
}

func (h *heldTasks) isEmpty() bool { return len(h.byJob) == 0 }

func (h *heldTasks) count() (total int) {
	for _, held := range h.byJob {
		total += held.slots.Len()
	}
	return total
}

// all yields the jobs in no order.
func (h *heldTasks) all(yield func(taskKey, *group) bool) {
	for id, held := range h.byJob {
		for g, span := range held.job.byGroup(held.slots) {
			for slot := span.Start; slot < span.End; slot++ {
				if !yield(taskKey{id, slot}, g) {
					return
				}
			}
		}
	}
}
