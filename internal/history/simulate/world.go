package simulate

import (
	"container/heap"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// turnaround is from a task's end, through a commit on a local disk, to the start of one that the server then assigns.
	turnaround = 2 * time.Millisecond
	// roundTrip is what a server on such a disk tells its core.
	roundTrip = wire.ReportDelay + 10*time.Millisecond + turnaround
)

// outcomes say how each attempt of a job's tasks goes.
type outcomes interface {
	outcomeOf(slot, attempt uint32) outcome
}

// A world stands in for the server: it keeps the clock, and passes reports and orders between the core and the nodes.
type world struct {
	core *core.Core
	now  time.Duration
	// A node's session, and a job's id, is its place in the list plus 1.
	nodes []*node
	jobs  []outcomes
	// started, unless it is nil, sees each attempt begin.
	started func(*attempt)
	// reporting has the nodes with a report to send.
	reporting []*node
	running   byEnd

	// work is in thousandths of a CPU, times seconds.
	work    float64
	lastEnd time.Duration

	lastTick       time.Duration
	stepsSinceTick int
}

func newWorld() *world {
	w := &world{core: core.New()}
	w.setTime(0)
	w.core.SetRoundTrip(roundTrip)
	w.core.Serve(core.Settings{Lease: time.Minute})
	return w
}

// instant gives the core's nanoseconds for a virtual time. They stay above 0, which stands for none.
func instant(sinceStart time.Duration) int64 {
	const start = 1 << 50
	return start + int64(sinceStart)
}

func (w *world) setTime(to time.Duration) {
	w.now = to
	w.core.SetTime(time.Unix(0, instant(to)))
}

func (w *world) addNode(name string, offer resource.Amount, attributes map[string]string) {
	index := len(w.nodes)
	n := newNode(w, uint64(index+1), offer)
	w.nodes = append(w.nodes, n)
	w.core.Join(n.session, 0, &pb.Hello{
		Agent: strconv.Itoa(index),
		Offer: &pb.Offer{Name: name, Resources: offer.Proto(), Attributes: attributes},
	})
	n.nextReport().Inventory = &pb.Inventory{Session: n.session}
}

// refuses says why the nodes cannot run a job, or returns nil.
func (w *world) refuses(job *pb.JobSpec) error {
	if _, err := w.core.Submit(&pb.SubmitRequest{Spec: job, MustFit: true, DryRun: true}); err != nil {
		return replay.Refusal{Err: err}
	}
	return nil
}

// submit returns the job's id.
func (w *world) submit(job *pb.JobSpec, how outcomes) (string, error) {
	response, err := w.core.Submit(&pb.SubmitRequest{Spec: job})
	if err != nil {
		return "", err
	}
	w.jobs = append(w.jobs, how)
	w.settle()
	return strconv.Itoa(int(response.Job.Id)), nil
}

// await lets time pass until a job has ended.
func (w *world) await(id string) error {
	for {
		target, _ := w.core.Find(id)
		if state := target.State(); state != pb.TaskState_TASK_STATE_WAITING && state != pb.TaskState_TASK_STATE_RUNNING {
			return nil
		}
		if !w.step() {
			return fmt.Errorf("cannot finish: %v", w.core.Explain(target).Reasons)
		}
	}
}

// step moves to the next end of a task, and reports whether there was one.
func (w *world) step() bool {
	w.stepsSinceTick++
	// A tick looks at every node, so with many of them it comes less often than on a server.
	tickIsDue := w.now-w.lastTick >= time.Second && w.stepsSinceTick >= len(w.nodes)
	if len(w.running) == 0 {
		// Only a tick can still start something.
		w.setTime(w.now + time.Second)
		w.tick()
	} else if tickIsDue {
		w.tick()
	}
	if len(w.running) == 0 {
		return false
	}
	w.setTime(w.running[0].end)
	for len(w.running) > 0 && w.running[0].end == w.now {
		at := heap.Pop(&w.running).(*attempt)
		at.node.finish(at)
		at.node.startWhatFits(0)
	}
	w.settle()
	return true
}

func (w *world) tick() {
	w.core.Tick(0)
	w.lastTick = w.now
	w.stepsSinceTick = 0
	w.settle()
}

// settle passes reports and orders until there are none.
func (w *world) settle() {
	for {
		for _, n := range w.reporting {
			n.sendReport()
		}
		w.reporting = w.reporting[:0]
		w.writeSharedFiles()
		w.deliverOrders()
		if len(w.reporting) == 0 {
			return
		}
	}
}

// writeSharedFiles ends the tasks that wait for a --stdout file, as if it had been written.
func (w *world) writeSharedFiles() {
	for w.core.HasCollecting() {
		for _, update := range w.core.Collect(func(uint32, int) bool { return true }) {
			w.core.Written(update.Job, update.Ended, "")
		}
	}
}

// deliverOrders goes by session, as a simulation must not depend on the order of a map.
func (w *world) deliverOrders() {
	orders := w.core.Take(nil).Orders
	sessions := make([]uint64, 0, 8)
	for session, some := range orders {
		if len(some.Orders) > 0 {
			sessions = append(sessions, session)
		}
	}
	slices.Sort(sessions)
	for _, session := range sessions {
		w.nodes[session-1].handleOrders(orders[session].Orders)
	}
}

// byEnd is a heap of attempts, with the one that ends first on top.
type byEnd []*attempt

func (h byEnd) Len() int           { return len(h) }
func (h byEnd) Less(i, j int) bool { return h[i].end < h[j].end }

func (h byEnd) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex = i
	h[j].heapIndex = j
}

func (h *byEnd) Push(element any) {
	at := element.(*attempt)
	at.heapIndex = len(*h)
	*h = append(*h, at)
}

func (h *byEnd) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
