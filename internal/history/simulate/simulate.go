// Package simulate runs a plan on the real core, with a virtual clock, virtual nodes and the recorded durations.
package simulate

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/history/record"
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
	// poolAttribute stands in for the pools, which virtual nodes have none of.
	poolAttribute = "recorded_pool"
	// MostNodes bounds a simulation.
	MostNodes = 100_000
)

// Machine is what to simulate on. What is 0 is as it was at the record's peak.
type Machine struct {
	Nodes     int
	MilliCPUs int64
}

// Result is one simulation.
type Result struct {
	replay.Counts
	Nodes int `json:"nodes"`
	// CPUs is their sum.
	CPUs float64 `json:"cpus"`
	// Utilisation is the share of CoreHours that tasks have booked.
	Utilisation float64 `json:"utilisation"`
	CoreHours   float64 `json:"core_hours"`
}

type world struct {
	core  *core.Core
	now   time.Duration
	nodes []*node
	// speaking nodes have news.
	speaking []*node
	ends     endings
	jobs     []*job
	ids      map[*replay.Batch]string
	// work is in thousandths of a CPU, times seconds.
	work     float64
	lastEnd  time.Duration
	lastTick time.Duration
	// steps counts those since the last tick.
	steps int
}

// Run changes the plan to suit the machine, and returns notes on how.
func Run(plan *replay.Plan, machine Machine) (result Result, notes []string, err error) {
	w := &world{core: core.New(), ids: map[*replay.Batch]string{}}
	w.advance(0)
	w.core.SetRoundTrip(roundTrip)
	w.core.Serve(core.Settings{Lease: time.Minute})
	site, err := w.addNodes(plan.Record, machine)
	if err != nil {
		return result, nil, err
	}
	requirePools(plan)
	if notes, err = plan.Fit(site); err == nil {
		err = w.run(plan.Batches)
	}
	if err != nil {
		return result, notes, err
	}
	status := w.core.Status()
	result = Result{
		Nodes: len(w.nodes), CPUs: units.FromMilli(status.MilliCpus),
		Counts: replay.Counts{
			Tasks: int64(plan.Tasks()), Succeeded: status.Tasks.Succeeded, Failed: status.Tasks.Failed, Cancelled: status.Tasks.Cancelled,
			Batches: len(plan.Batches), MakespanSeconds: w.lastEnd.Seconds(),
		},
	}
	if result.CoreHours = result.CPUs * w.lastEnd.Hours(); w.lastEnd > 0 {
		result.Utilisation = w.work / float64(status.MilliCpus) / w.lastEnd.Seconds()
	}
	guessed := 0
	for _, j := range w.jobs {
		guessed += j.guessed
	}
	if guessed > 0 {
		notes = append(notes, text.Count(guessed, "task")+" had not finished in the record; each is given the mean time of those like it")
	}
	return result, notes, nil
}

func (w *world) addNodes(r *record.Record, machine Machine) (replay.Site, error) {
	site := replay.Site{Virtual: true, Refuses: func(job *pb.JobSpec) error {
		if _, err := w.core.Submit(&pb.SubmitRequest{Spec: job, MustFit: true, DryRun: true}); err != nil {
			return replay.Refusal{Err: err}
		}
		return nil
	}}
	models := r.PeakNodes()
	if len(models) == 0 && machine.MilliCPUs == 0 {
		return site, errors.New("the record has no nodes: say how large they are with --cpus")
	}
	if len(models) == 0 {
		models = []record.Node{{Name: "node", Offer: resource.Amount{MemoryMiB: units.Largest}}}
	}
	for i := range cmp.Or(machine.Nodes, len(models)) {
		model := models[i%len(models)]
		offer, attributes := model.Offer, map[string]string{poolAttribute: r.PoolOf(model)}
		if maps.Copy(attributes, model.Attributes); machine.MilliCPUs > 0 {
			// Memory grows with the CPUs, and does not shrink.
			offer.MemoryMiB = int64(min(units.Largest, float64(offer.MemoryMiB)*max(1, float64(machine.MilliCPUs)/float64(max(1, offer.MilliCPUs)))))
			offer.MilliCPUs = machine.MilliCPUs
		}
		name := model.Name
		if i >= len(models) {
			name = fmt.Sprintf("%s+%d", name, i)
		}
		n := newNode(w, uint64(i+1), offer)
		w.nodes, site.MilliCPUs = append(w.nodes, n), append(site.MilliCPUs, offer.MilliCPUs)
		w.core.Join(n.session, 0, &pb.Hello{Agent: fmt.Sprint(i), Offer: &pb.Offer{Name: name, Resources: offer.Proto(), Attributes: attributes}})
		n.news().Inventory = &pb.Inventory{Session: n.session}
	}
	w.settle()
	return site, nil
}

func requirePools(plan *replay.Plan) {
	for _, b := range plan.Batches {
		for _, group := range b.Spec.Groups {
			if t := group.Template; t.Pool != "" {
				t.Require = fmt.Sprintf("string(%s) == %q && (%s)", poolAttribute, t.Pool, cmp.Or(t.Require, "true"))
			}
		}
	}
	plan.ChoosePools(func(string) string { return "" })
}

// epoch keeps the core's instants above 0, which stands for none.
const epoch = 1 << 50

func (w *world) advance(to time.Duration) {
	w.now = to
	w.core.SetTime(time.Unix(0, epoch+int64(to)))
}

func (w *world) hasEnded(b *replay.Batch) bool {
	target, _ := w.core.Find(w.ids[b])
	state := target.State()
	return state != pb.TaskState_TASK_STATE_WAITING && state != pb.TaskState_TASK_STATE_RUNNING
}

func (w *world) run(batches []*replay.Batch) error {
	for _, b := range batches {
		if err := w.await(b.Follows); err != nil {
			return err
		}
		b.Spec.After = nil
		for _, earlier := range b.After {
			b.Spec.After = append(b.Spec.After, w.ids[earlier])
		}
		response, err := w.core.Submit(&pb.SubmitRequest{Spec: b.Spec})
		if err != nil {
			return fmt.Errorf("%s: %w", b.Title(), err)
		}
		w.ids[b], w.jobs = strconv.Itoa(int(response.Job.Id)), append(w.jobs, newJob(b))
		w.settle()
	}
	return w.await(batches)
}

func (w *world) await(batches []*replay.Batch) error {
	for _, b := range batches {
		for !w.hasEnded(b) {
			if !w.step() {
				target, _ := w.core.Find(w.ids[b])
				return fmt.Errorf("%s cannot finish: %v", b.Title(), w.core.Explain(target).Reasons)
			}
		}
	}
	return nil
}

// step moves to the next end of a task, and reports whether there was one.
func (w *world) step() bool {
	// A tick looks at every node, so with many of them it comes less often than on a server.
	if w.steps++; len(w.ends) == 0 || w.now-w.lastTick >= time.Second && w.steps >= len(w.nodes) {
		if len(w.ends) == 0 {
			w.advance(w.now + time.Second)
		}
		w.core.Tick(0)
		w.lastTick, w.steps = w.now, 0
		w.settle()
	}
	if len(w.ends) == 0 {
		return false
	}
	for w.advance(w.ends[0].end); len(w.ends) > 0 && w.ends[0].end == w.now; {
		r := heap.Pop(&w.ends).(*run)
		r.node.finish(r)
		r.node.startWhatFits(0)
	}
	w.settle()
	return true
}

// settle passes reports and orders until there are none.
func (w *world) settle() {
	for {
		for _, n := range w.speaking {
			n.report()
		}
		w.speaking = w.speaking[:0]
		orders := w.core.Take(nil).Orders
		sessions := make([]uint64, 0, 8)
		for session, some := range orders {
			if len(some.Orders) > 0 {
				sessions = append(sessions, session)
			}
		}
		slices.Sort(sessions)
		for _, session := range sessions {
			w.nodes[session-1].obey(orders[session].Orders)
		}
		if len(w.speaking) == 0 {
			return
		}
	}
}

// endings is a heap of what runs.
type endings []*run

func (e endings) Len() int           { return len(e) }
func (e endings) Less(i, j int) bool { return e[i].end < e[j].end }

func (e endings) Swap(i, j int) {
	e[i], e[j] = e[j], e[i]
	e[i].place, e[j].place = i, j
}

func (e *endings) Push(r any) {
	r.(*run).place = len(*e)
	*e = append(*e, r.(*run))
}

func (e *endings) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
