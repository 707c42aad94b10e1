package simulate

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

type taskKey struct{ job, slot uint32 }

// A node does what an agent does, and starts no process.
type node struct {
	world    *world
	session  uint64
	sequence uint64
	free     resource.Amount
	gpus     resource.GPUs
	queue    []*assignment
	// parts wait for room.
	parts []*run
	// running also has the parts that wait for their launch.
	running map[taskKey]*run
	unsent  *pb.Report
}

type assignment struct {
	job      uint32
	priority int32
	need     resource.Amount
	tasks    []queuedTask
}

type queuedTask struct{ slot, attempt uint32 }

// A run is an attempt, or a gang's part of one.
type run struct {
	taskKey
	fate
	node     *node
	attempt  uint32
	bookings []booking
	// shape and counts are a part's.
	shape  *gang.Shape
	counts []uint32

	started    bool
	start, end time.Duration
	// place is its index among the world's endings.
	place int
}

type booking struct {
	need resource.Amount
	gpus []int
}

func (n *node) news() *pb.Report {
	if n.unsent == nil {
		n.unsent, n.world.speaking = &pb.Report{}, append(n.world.speaking, n)
	}
	return n.unsent
}

func (n *node) report() {
	n.sequence++
	report := n.unsent
	report.Sequence, report.FreeGpus, n.unsent = n.sequence, slices.Clone(n.gpus), nil
	n.world.core.Report(n.session, report)
}

func (n *node) obey(orders []*pb.Order) {
	for _, order := range orders {
		switch kind := order.Kind.(type) {
		case *pb.Order_Assign:
			n.enqueue(kind.Assign)
		case *pb.Order_Recall:
			n.giveBack(ranges.TasksFrom(kind.Recall))
		case *pb.Order_Cancel:
			n.cancel(ranges.TasksFrom(kind.Cancel))
		case *pb.Order_Part:
			task := kind.Part.Task
			n.parts = append(n.parts, &run{
				taskKey: taskKey{task.Job, task.Runs[0].Slot}, node: n, attempt: task.Runs[0].Attempt,
				shape: gang.ShapeOf(task.Template.Gang), counts: kind.Part.Counts,
			})
		case *pb.Order_Launch:
			if r := n.running[taskKey{kind.Launch.Job, kind.Launch.Slot}]; r != nil && !r.started {
				n.begin(r, 2*turnaround)
			}
		}
	}
	n.startWhatFits(turnaround)
}

func (n *node) enqueue(assigned *pb.Assignment) {
	queued := &assignment{job: assigned.Job, priority: assigned.Template.Priority, need: resource.From(assigned.Template.Needs)}
	for _, tasks := range assigned.Runs {
		for i := range tasks.Count {
			queued.tasks = append(queued.tasks, queuedTask{tasks.Slot + i, tasks.Attempt})
		}
	}
	n.queue = slices.Insert(n.queue, sort.Search(len(n.queue), func(i int) bool {
		return cmp.Or(cmp.Compare(queued.priority, n.queue[i].priority), cmp.Compare(n.queue[i].job, queued.job)) > 0
	}), queued)
}

func (n *node) giveBack(chosen ranges.Tasks) {
	returned := ranges.Tasks{}
	for _, queued := range n.queue {
		queued.tasks = slices.DeleteFunc(queued.tasks, func(t queuedTask) bool {
			if chosen.Contains(queued.job, t.slot) {
				returned.Add(queued.job, ranges.One(t.slot))
			}
			return chosen.Contains(queued.job, t.slot)
		})
	}
	if len(returned) > 0 {
		n.news().Returned = append(n.news().Returned, returned.List()...)
	}
}

func (n *node) cancel(chosen ranges.Tasks) {
	n.giveBack(chosen)
	held := slices.Concat(n.parts, slices.Collect(maps.Values(n.running)))
	slices.SortFunc(held, func(a, b *run) int { return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.slot, b.slot)) })
	for _, r := range held {
		if !chosen.Contains(r.job, r.slot) {
			continue
		}
		if r.started {
			heap.Remove(&n.world.ends, r.place)
		}
		n.parts = slices.DeleteFunc(n.parts, func(other *run) bool { return other == r })
		r.exitCode, r.duration = cancelledCode, max(0, n.world.now-r.start)
		n.finish(r)
	}
}

const cancelledCode = -1

func (n *node) book(r *run, need resource.Amount) bool {
	if n.free.Fits(need) == 0 || n.gpus.Fits(need.MilliGPUs) == 0 {
		return false
	}
	n.free, r.bookings = n.free.Plus(-1, need), append(r.bookings, booking{need, n.gpus.Take(need.MilliGPUs)})
	return true
}

func (n *node) release(r *run) {
	for _, b := range r.bookings {
		n.free = n.free.Plus(1, b.need)
		n.gpus.Release(b.need.MilliGPUs, b.gpus)
	}
	r.bookings = nil
}

func (n *node) bookPart(r *run) bool {
	for _, role := range r.shape.HardestFirst() {
		for range r.counts[role] {
			if !n.book(r, r.shape.Needs[role]) {
				n.release(r)
				return false
			}
		}
	}
	n.running[r.taskKey] = r
	n.news().Parts = append(n.news().Parts, &pb.PartReport{Job: r.job, Slot: r.slot, Ready: &pb.Endpoint{Ports: make([]uint32, len(r.bookings)+1)}})
	return true
}

// startWhatFits starts tasks after a delay, which is the time that their orders have taken.
func (n *node) startWhatFits(delay time.Duration) {
	for ; len(n.parts) > 0; n.parts = n.parts[1:] {
		if !n.bookPart(n.parts[0]) {
			return
		}
	}
	for _, queued := range n.queue {
		for ; len(queued.tasks) > 0 && n.free.MilliCPUs > 0; queued.tasks = queued.tasks[1:] {
			r := &run{taskKey: taskKey{queued.job, queued.tasks[0].slot}, node: n, attempt: queued.tasks[0].attempt}
			if !n.book(r, queued.need) {
				break
			}
			n.running[r.taskKey] = r
			n.begin(r, delay)
			n.news().Started = append(n.news().Started, &pb.Start{Job: r.job, Slot: r.slot, Time: epoch + int64(r.start)})
		}
	}
	n.queue = slices.DeleteFunc(n.queue, func(queued *assignment) bool { return len(queued.tasks) == 0 })
}

func (n *node) begin(r *run, delay time.Duration) {
	r.fate = n.world.jobs[r.job-1].fateOf(r.slot, r.attempt)
	r.started, r.start, r.end = true, n.world.now+delay, n.world.now+delay+r.duration
	heap.Push(&n.world.ends, r)
}

func (n *node) finish(r *run) {
	w := n.world
	for _, b := range r.bookings {
		if r.started {
			w.work, w.lastEnd = w.work+float64(b.need.MilliCPUs)*r.duration.Seconds(), w.now
		}
	}
	n.release(r)
	delete(n.running, r.taskKey)
	result := &pb.Result{
		Job: r.job, Slot: r.slot, Outcome: pb.Outcome_OUTCOME_EXITED, ExitCode: r.exitCode, Started: epoch + int64(r.start), Duration: int64(r.duration),
	}
	part := &pb.PartReport{Job: r.job, Slot: r.slot, Left: true, Staged: true}
	switch r.exitCode {
	case cancelledCode:
		result.Outcome = pb.Outcome_OUTCOME_CANCELLED
	case 0:
		part.Succeeded = epoch + int64(w.now)
	default:
		part.Failure = result
	}
	if r.shape != nil {
		n.news().Parts = append(n.news().Parts, part)
	} else {
		n.news().Results = append(n.news().Results, result)
	}
}
