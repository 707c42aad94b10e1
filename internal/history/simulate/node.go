package simulate

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

type taskKey struct{ job, slot uint32 }

// A node does what an agent does, and starts no process.
type node struct {
	world    *world
	session  uint64
	sequence uint64
	queue    *runqueue.Queue[struct{}, *run]
	// held has the attempts that run, and the parts of gangs from their arrival on.
	held map[taskKey]*run
	// delay is how long the orders have taken for the tasks that are being started.
	delay    time.Duration
	returned ranges.Tasks
	unsent   *pb.Report
}

func newNode(w *world, session uint64, offer resource.Amount) *node {
	n := &node{world: w, session: session, held: map[taskKey]*run{}, returned: ranges.Tasks{}}
	n.queue = runqueue.New(offer, nil, runqueue.Hooks[struct{}, *run]{
		Start:      n.startTask,
		PartBooked: n.partBooked,
		Returned:   n.giveBack,
	})
	return n
}

// A run is an attempt, or a gang's part of one.
type run struct {
	taskKey
	fate
	node     *node
	attempt  uint32
	bookings []runqueue.Booking
	isPart   bool

	started    bool
	start, end time.Duration
	// place is its index among the world's endings.
	place int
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
	report.Sequence, report.FreeGpus, n.unsent = n.sequence, slices.Clone(n.queue.FreeGPUs()), nil
	if len(n.returned) > 0 {
		report.Returned = n.returned.List()
		clear(n.returned)
	}
	n.world.core.Report(n.session, report)
}

func (n *node) obey(orders []*pb.Order) {
	for _, order := range orders {
		switch kind := order.Kind.(type) {
		case *pb.Order_Assign:
			n.queue.Add(kind.Assign, struct{}{})
		case *pb.Order_Recall:
			n.queue.Recall(ranges.TasksFrom(kind.Recall).Contains)
		case *pb.Order_Cancel:
			n.cancel(ranges.TasksFrom(kind.Cancel))
		case *pb.Order_Part:
			n.addPart(kind.Part)
		case *pb.Order_Launch:
			if r := n.held[taskKey{kind.Launch.Job, kind.Launch.Slot}]; r != nil && !r.started {
				n.begin(r, 2*turnaround)
			}
		}
	}
	n.startWhatFits(turnaround)
}

func (n *node) addPart(assigned *pb.PartAssignment) {
	task := assigned.Task.Runs[0]
	r := &run{taskKey: taskKey{assigned.Task.Job, task.Slot}, node: n, attempt: task.Attempt, isPart: true}
	n.held[r.taskKey] = r
	n.queue.AddPart(assigned, r)
}

func (n *node) giveBack(job, slot uint32) {
	n.returned.Add(job, ranges.One(slot))
	n.news()
}

func (n *node) cancel(chosen ranges.Tasks) {
	n.queue.Recall(chosen.Contains)
	held := slices.Collect(maps.Values(n.held))
	slices.SortFunc(held, func(a, b *run) int { return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.slot, b.slot)) })
	for _, r := range held {
		if !chosen.Contains(r.job, r.slot) {
			continue
		}
		if r.started {
			heap.Remove(&n.world.ends, r.place)
		}
		n.queue.RemovePart(r)
		r.exitCode, r.duration = cancelledCode, max(0, n.world.now-r.start)
		n.finish(r)
	}
}

const cancelledCode = -1

// startWhatFits starts tasks after a delay, which is the time that their orders have taken.
func (n *node) startWhatFits(delay time.Duration) {
	n.delay = delay
	n.queue.StartWhatFits()
}

func (n *node) partBooked(r *run, booking runqueue.PartBooking) {
	r.bookings = booking.All
	ready := &pb.Endpoint{Ports: make([]uint32, len(r.bookings)+1)}
	n.news().Parts = append(n.news().Parts, &pb.PartReport{Job: r.job, Slot: r.slot, Ready: ready})
}

func (n *node) startTask(from *runqueue.Assignment[struct{}], task runqueue.Task, booking runqueue.Booking) {
	r := &run{taskKey: taskKey{from.Job, task.Slot}, node: n, attempt: task.Attempt, bookings: []runqueue.Booking{booking}}
	n.held[r.taskKey] = r
	n.begin(r, n.delay)
	n.news().Started = append(n.news().Started, &pb.Start{Job: r.job, Slot: r.slot, Time: epoch + int64(r.start)})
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
			w.work, w.lastEnd = w.work+float64(b.Need.MilliCPUs)*r.duration.Seconds(), w.now
		}
	}
	n.queue.Release(r.bookings...)
	delete(n.held, r.taskKey)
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
	if r.isPart {
		n.news().Parts = append(n.news().Parts, part)
	} else {
		n.news().Results = append(n.news().Results, result)
	}
}
