// Package runqueue decides what starts next on one node, and on which of its CPUs and GPUs.
//
// The server sends a node more tasks than fit, so that the next can start without a round trip. The rules are:
//
//   - The parts of gangs go first, in the order of their arrival. While one waits for room, no task starts.
//   - Tasks go by priority, and then in the order of their arrival, as the server has decided whose turn it is. But a
//     job's larger tasks go before its smaller ones. One that does not fit lets later ones pass.
//   - A task that has not started can be given back to the server.
//   - A pinned task gets CPUs and GPUs that are close to each other, by the rules at Topology.
//
// The package has no clock, process or socket, so the agent and whatever stands in for one follow the same rules.
package runqueue

import (
	"iter"
	"slices"
	"sort"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A Task is one attempt that the server has assigned to the node.
type Task struct {
	Slot, Attempt uint32
	Index         int64
	// Row is the task's item, or nil.
	Row          [][]byte
	Continuation pb.Continuation
	// Alternative is as in pb.Assignment.
	Alternative uint32
}

// TasksOf lists the tasks of an assignment.
func TasksOf(assigned *pb.Assignment) []Task {
	count := 0
	for _, run := range assigned.Runs {
		count += int(run.Count)
	}
	tasks := make([]Task, 0, count)
	for _, run := range assigned.Runs {
		for i := range run.Count {
			tasks = append(tasks, Task{
				Slot:         run.Slot + i,
				Attempt:      run.Attempt,
				Index:        run.Index + int64(i)*run.Step,
				Row:          spec.Row(assigned.Items, len(tasks)),
				Continuation: run.Continuation,
				Alternative:  assigned.Alternative,
			})
		}
	}
	return tasks
}

// An Assignment is queued tasks of one job that have the same template.
type Assignment[A any] struct {
	Job      uint32
	Template *pb.Template
	// Data is what was given to Add.
	Data A

	need  resource.Amount
	tasks []Task
}

// yieldsTo reports whether the tasks are only to fill the gaps that another assignment's leave.
func (a *Assignment[A]) yieldsTo(other *Assignment[A]) bool {
	return a.Job == other.Job && a.Template.Priority == other.Template.Priority && a.need.MilliCPUs < other.need.MilliCPUs
}

// Hooks are how a Queue tells its owner what it has decided. Start and PartBooked may call Release and Recall, as when
// a task fails to start. No hook may change the Queue in another way.
type Hooks[A, P any] struct {
	// Start takes a task that has left the queue and holds a booking.
	Start func(from *Assignment[A], task Task, booking Booking)
	// PartBooked takes a part that has left the queue and holds room for all its members.
	PartBooked func(part P, booking PartBooking)
	// Returned takes a task that has left the queue and goes back to the server.
	Returned func(job, slot uint32)

	// MayStart, unless it is nil, is asked before each task. If it says no, the assignment stays and later ones pass.
	MayStart func(*pb.Template) bool
	// TooLate, unless it is nil, is asked when an assignment's turn comes. If it says yes, its tasks are returned.
	TooLate func(*pb.Template) bool
}

// A Queue is one node's waiting work and free room. Its owner keeps an A with each assignment, and knows each part of
// a gang by a P.
type Queue[A any, P comparable] struct {
	hooks       Hooks[A, P]
	room        room
	parts       []waitingPart[P]
	assignments []*Assignment[A]
	// starting is set while StartWhatFits goes through the assignments. The empty ones stay in the list meanwhile.
	starting bool
	// emptied is set if the list has an assignment with no tasks.
	emptied bool
}

// New returns the queue of an idle node.
//
// topology is called for each pinned task or member that has room, and for no other. While it returns nil, they wait
// as if they did not fit. If topology itself is nil, nothing is pinned.
func New[A any, P comparable](offer resource.Amount, topology func() *Topology, hooks Hooks[A, P]) *Queue[A, P] {
	return &Queue[A, P]{hooks: hooks, room: newRoom(offer, topology)}
}

// Add queues tasks that are not gangs.
func (q *Queue[A, P]) Add(assigned *pb.Assignment, data A) {
	added := &Assignment[A]{
		Job:      assigned.Job,
		Template: assigned.Template,
		Data:     data,
		need:     resource.From(assigned.Template.Needs),
		tasks:    TasksOf(assigned),
	}
	if len(added.tasks) == 0 {
		return
	}
	// Smaller tasks move back, rather than the larger forward, so that other jobs keep their places.
	moved := []*Assignment[A]{added}
	q.assignments = slices.DeleteFunc(q.assignments, func(a *Assignment[A]) bool {
		if a.yieldsTo(added) {
			moved = append(moved, a)
		}
		return a.yieldsTo(added)
	})
	priority := added.Template.Priority
	place := sort.Search(len(q.assignments), func(i int) bool { return q.assignments[i].Template.Priority < priority })
	q.assignments = slices.Insert(q.assignments, place, moved...)
}

// StartWhatFits hands over all the parts and tasks whose turn it is and that have room.
func (q *Queue[A, P]) StartWhatFits() {
	if !q.bookParts() {
		return
	}
	q.starting = true
	for _, assignment := range q.assignments {
		if q.room.free.MilliCPUs <= 0 {
			break
		}
		q.startFrom(assignment)
	}
	q.starting = false
	q.dropEmpty()
}

func (q *Queue[A, P]) startFrom(assignment *Assignment[A]) {
	template := assignment.Template
	if q.hooks.TooLate != nil && q.hooks.TooLate(template) {
		q.recallFrom(assignment, Every)
	}
	for len(assignment.tasks) > 0 {
		if q.hooks.MayStart != nil && !q.hooks.MayStart(template) {
			return
		}
		booking, fits := q.room.book(assignment.need, template.Pin)
		if !fits {
			return
		}
		next := assignment.tasks[0]
		assignment.tasks = assignment.tasks[1:]
		q.hooks.Start(assignment, next, booking)
	}
	q.emptied = true
}

// Book takes room for what is neither a task nor a part, if that is free.
func (q *Queue[A, P]) Book(need resource.Amount, pin bool) (_ Booking, fits bool) {
	return q.room.book(need, pin)
}

// Release frees the room of a task or a member that has ended. The next StartWhatFits uses it.
func (q *Queue[A, P]) Release(bookings ...Booking) {
	for _, b := range bookings {
		q.room.release(b)
	}
}

// Every chooses all tasks.
func Every(_, _ uint32) bool { return true }

// Recall gives the chosen tasks to Hooks.Returned. It leaves the parts of gangs alone.
func (q *Queue[A, P]) Recall(chosen func(job, slot uint32) bool) {
	for _, assignment := range q.assignments {
		q.recallFrom(assignment, chosen)
	}
	q.dropEmpty()
}

func (q *Queue[A, P]) recallFrom(assignment *Assignment[A], chosen func(job, slot uint32) bool) {
	assignment.tasks = slices.DeleteFunc(assignment.tasks, func(task Task) bool {
		if !chosen(assignment.Job, task.Slot) {
			return false
		}
		q.hooks.Returned(assignment.Job, task.Slot)
		return true
	})
	if len(assignment.tasks) == 0 {
		q.emptied = true
	}
}

func (q *Queue[A, P]) dropEmpty() {
	if q.starting || !q.emptied {
		return
	}
	q.assignments = slices.DeleteFunc(q.assignments, func(a *Assignment[A]) bool { return len(a.tasks) == 0 })
	q.emptied = false
}

// HasTasks reports whether any task is queued. The parts of gangs do not count.
func (q *Queue[A, P]) HasTasks() bool { return len(q.assignments) > 0 }

// Tasks yields the job and the slot of each queued task, in the order of their turns.
func (q *Queue[A, P]) Tasks() iter.Seq2[uint32, uint32] {
	return func(yield func(job, slot uint32) bool) {
		for _, assignment := range q.assignments {
			for _, task := range assignment.tasks {
				if !yield(assignment.Job, task.Slot) {
					return
				}
			}
		}
	}
}

// FreeGPUs returns what is free on each device. The slice stays the Queue's, and changes with it: clone it to keep it.
func (q *Queue[A, P]) FreeGPUs() resource.GPUs { return q.room.gpus }
