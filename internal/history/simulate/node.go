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

// cancelledCode stands for the exit code of an attempt that was cancelled.
const cancelledCode = -1

type taskKey struct{ job, slot uint32 }

// A node does what an agent does, with the same run queue, and starts no process.
type node struct {
	world   *world
	session uint64
	queue   *runqueue.Queue[struct{}, *attempt]
	// held has the tasks that run, and the parts of gangs from their arrival on.
	held map[taskKey]*attempt
	// delay is how long the orders have taken for the tasks that are being started.
	delay time.Duration

	// sequence is the number of its last report. unsent, which may be nil, and returned make the next.
	sequence uint64
	unsent   *pb.Report
	returned ranges.Tasks
}

// An attempt is one run of a task, or one node's part of that of a gang.
type attempt struct {
	taskKey
	outcome
	node     *node
	number   uint32
	isPart   bool
	bookings []runqueue.Booking

	started    bool
	start, end time.Duration
	// heapIndex is its place in world.running.
	heapIndex int
}

func newNode(w *world, session uint64, offer resource.Amount) *node {
	n := &node{world: w, session: session, held: map[taskKey]*attempt{}, returned: ranges.Tasks{}}
	n.queue = runqueue.New(offer, nil, runqueue.Hooks[struct{}, *attempt]{
		Start:      n.startTask,
		PartBooked: n.partBooked,
		Returned:   n.addReturned,
	})
	return n
}

// nextReport returns the report to add to, and sees that it will be sent.
func (n *node) nextReport() *pb.Report {
	if n.unsent == nil {
		n.unsent = &pb.Report{}
		n.world.reporting = append(n.world.reporting, n)
	}
	return n.unsent
}

func (n *node) sendReport() {
	report := n.unsent
	n.unsent = nil
	n.sequence++
	report.Sequence = n.sequence
	report.FreeGpus = slices.Clone(n.queue.FreeGPUs())
	if len(n.returned) > 0 {
		report.Returned = n.returned.List()
		clear(n.returned)
	}
	n.world.core.Report(n.session, report)
}

func (n *node) addReturned(job, slot uint32) {
	n.returned.Add(job, ranges.One(slot))
	n.nextReport()
}

func (n *node) handleOrders(orders []*pb.Order) {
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
			part := n.held[taskKey{kind.Launch.Job, kind.Launch.Slot}]
			if part != nil && !part.started {
				// One order has booked its room, and another has launched it.
				n.begin(part, 2*turnaround)
			}
		}
	}
	n.startWhatFits(turnaround)
}

func (n *node) addPart(assigned *pb.PartAssignment) {
	task := assigned.Task.Runs[0]
	part := &attempt{taskKey: taskKey{assigned.Task.Job, task.Slot}, node: n, number: task.Attempt, isPart: true}
	n.held[part.taskKey] = part
	n.queue.AddPart(assigned, part)
}

func (n *node) cancel(chosen ranges.Tasks) {
	n.queue.Recall(chosen.Contains)
	// A simulation must not depend on the order of a map.
	held := slices.SortedFunc(maps.Values(n.held), func(a, b *attempt) int {
		return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.slot, b.slot))
	})
	for _, at := range held {
		if !chosen.Contains(at.job, at.slot) {
			continue
		}
		if at.started {
			heap.Remove(&n.world.running, at.heapIndex)
		}
		n.queue.RemovePart(at)
		at.outcome = outcome{duration: max(0, n.world.now-at.start), exitCode: cancelledCode}
		n.finish(at)
	}
}

// startWhatFits starts tasks after a delay, which is the time that their orders have taken.
func (n *node) startWhatFits(delay time.Duration) {
	n.delay = delay
	n.queue.StartWhatFits()
}

func (n *node) partBooked(part *attempt, booking runqueue.PartBooking) {
	part.bookings = booking.All
	ready := &pb.Endpoint{Ports: make([]uint32, len(part.bookings)+1)}
	report := n.nextReport()
	report.Parts = append(report.Parts, &pb.PartReport{Job: part.job, Slot: part.slot, Ready: ready})
}

func (n *node) startTask(from *runqueue.Assignment[struct{}], task runqueue.Task, booking runqueue.Booking) {
	at := &attempt{
		taskKey:  taskKey{from.Job, task.Slot},
		node:     n,
		number:   task.Attempt,
		bookings: []runqueue.Booking{booking},
	}
	n.held[at.taskKey] = at
	n.begin(at, n.delay)
	report := n.nextReport()
	report.Started = append(report.Started, &pb.Start{Job: at.job, Slot: at.slot, Time: instant(at.start)})
}

func (n *node) begin(at *attempt, delay time.Duration) {
	w := n.world
	at.outcome = w.jobs[at.job-1].outcomeOf(at.slot, at.number)
	at.started = true
	at.start = w.now + delay
	at.end = at.start + at.duration
	heap.Push(&w.running, at)
	if w.started != nil {
		w.started(at)
	}
}

func (n *node) finish(at *attempt) {
	w := n.world
	if at.started {
		for _, booking := range at.bookings {
			w.work += float64(booking.Need.MilliCPUs) * at.duration.Seconds()
		}
		w.lastEnd = w.now
	}
	n.queue.Release(at.bookings...)
	delete(n.held, at.taskKey)

	report := n.nextReport()
	if !at.isPart {
		report.Results = append(report.Results, at.result())
		return
	}
	left := &pb.PartReport{Job: at.job, Slot: at.slot, Left: true, Staged: true}
	if at.exitCode == 0 {
		left.Succeeded = instant(w.now)
	} else if at.exitCode != cancelledCode {
		left.Failure = at.result()
	}
	report.Parts = append(report.Parts, left)
}

func (at *attempt) result() *pb.Result {
	result := &pb.Result{
		Job:      at.job,
		Slot:     at.slot,
		Outcome:  pb.Outcome_OUTCOME_EXITED,
		ExitCode: at.exitCode,
		Started:  instant(at.start),
		Duration: int64(at.duration),
	}
	if at.exitCode == cancelledCode {
		result.Outcome = pb.Outcome_OUTCOME_CANCELLED
	}
	return result
}
