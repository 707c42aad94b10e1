package core

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// world is a core with a journal in memory, a simulated clock, and simulated agents.
type world struct {
	t *testing.T
	*Core
	clock       time.Time
	journal     [][]byte
	agents      []*fakeAgent
	batch       []BatchOrder
	lastSession uint64
	// timeLeft is what agents have when they join.
	timeLeft time.Duration
	// starts counts how often each task has been started.
	starts map[taskKey]int
	// attempts has those of tasks that are no gangs.
	attempts map[[3]uint32]bool
	// While slow is set, messages wait until the test delivers them.
	slow bool
	// submissions are repeated until, and after, they have been acknowledged.
	submissions []*submission
}

type submission struct {
	request           *pb.SubmitRequest
	job, acknowledged uint32
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, clock: time.Unix(1e9, 0), starts: map[taskKey]int{}, attempts: map[[3]uint32]bool{}}
	w.restart()
	return w
}

func (w *world) replayed() *Core {
	c := New()
	for _, stored := range w.journal {
		fact := &pb.Fact{}
		w.check(proto.Unmarshal(stored, fact))
		w.check(c.Apply(fact))
	}
	c.SetTime(w.clock)
	return c
}

// restart loses all that was not committed, and every connection.
func (w *world) restart() {
	w.Core = w.replayed()
	w.SetRoundTrip(40 * time.Millisecond)
	w.Serve(Settings{Lease: time.Minute, TagPrefix: "tag"})
	for _, a := range w.agents {
		a.session, a.welcomed, a.inbound, a.outbound = 0, false, nil, nil
	}
	for _, s := range w.submissions {
		s.job = 0
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	w.t.Helper()
	if difference := cmp.Diff(want, got, protocmp.Transform()); difference != "" {
		w.t.Fatalf("-want +got:\n%s", difference)
	}
}

func (w *world) store(facts []*pb.Fact) {
	for _, fact := range facts {
		stored, err := proto.Marshal(fact)
		w.check(err)
		w.journal = append(w.journal, stored)
	}
}

func (w *world) commit() {
	effects := w.Take(nil)
	w.store(effects.Facts)
	w.batch = append(w.batch, effects.Batch...)
	for _, s := range w.submissions {
		s.acknowledged = max(s.acknowledged, s.job)
	}
	for _, a := range w.agents {
		if orders := effects.Orders[a.session]; orders != nil {
			a.inbound = append(a.inbound, orders)
		}
		if a.session != 0 && slices.Contains(effects.Dropped, a.session) {
			a.inbound = append(a.inbound, nil)
		}
		for !w.slow && a.receive() {
		}
	}
}

// settle exchanges messages until nobody has anything to say.
func (w *world) settle() {
	for range 6 {
		for _, a := range w.agents {
			a.report()
		}
		w.commit()
	}
}

func (w *world) pass(d time.Duration) {
	w.clock = w.clock.Add(d)
	w.SetTime(w.clock)
	for _, a := range w.agents {
		w.Report(a.session, &pb.Report{})
	}
	w.Tick(min(d, time.Second))
	w.settle()
}

func array(size, cpus int64, change ...func(*pb.Template)) *pb.Group {
	template := &pb.Template{Command: [][]byte{[]byte("x")}, Needs: &pb.Resources{MilliCpus: cpus * 1000}}
	for _, apply := range change {
		apply(template)
	}
	return &pb.Group{Template: template, Array: []*pb.IndexRange{{First: 0, Last: size - 1, Step: 1}}}
}

func (w *world) submit(groups ...*pb.Group) uint32 {
	response, err := w.Submit(&pb.SubmitRequest{Spec: &pb.JobSpec{Groups: groups}})
	w.check(err)
	w.settle()
	return response.Job.Id
}

func (w *world) tasks(c *Core, job uint32) []*pb.Task {
	target, err := c.Find(fmt.Sprint(job))
	w.check(err)
	return c.Tasks(target, &pb.ListTasksRequest{}).Tasks
}

// fakeAgent follows the protocol, and runs tasks until the test ends them.
type fakeAgent struct {
	w              *world
	name, id       string
	offer          resource.Amount
	pilot, node    uint32
	session        uint64
	welcomed       bool
	queue, running []fakeTask
	parts          []*fakePart
	news           *pb.Report
	unacknowledged []*pb.Report
	sequence, sent uint64
	// These are on their way. Among orders, nil closes the connection.
	inbound  []*pb.Orders
	outbound []sentReport
}

type sentReport struct {
	session uint64
	report  *pb.Report
}

// receive and deliver pass on one message, and report whether there was one.
func (a *fakeAgent) receive() bool {
	if len(a.inbound) == 0 {
		return false
	}
	orders := a.inbound[0]
	if a.inbound = a.inbound[1:]; orders == nil {
		a.disconnect()
	} else {
		a.obey(orders)
	}
	return true
}

func (a *fakeAgent) deliver() bool {
	if len(a.outbound) == 0 {
		return false
	}
	a.w.Report(a.outbound[0].session, proto.CloneOf(a.outbound[0].report))
	a.outbound = a.outbound[1:]
	return true
}

// startOver ends all tasks. What it has sent may still arrive.
func (a *fakeAgent) startOver(id string) {
	*a = fakeAgent{w: a.w, name: a.name, id: id, offer: a.offer, pilot: a.pilot, news: &pb.Report{}, outbound: a.outbound}
}

type fakeTask struct {
	taskKey
	need     resource.Amount
	priority int32
	gpus     []int
	attempt  uint32
}

func (w *world) addAgent(offer resource.Amount, pilot uint32) *fakeAgent {
	a := &fakeAgent{w: w, name: fmt.Sprint("n", len(w.agents)), id: fmt.Sprint("n", len(w.agents)), offer: offer, pilot: pilot, news: &pb.Report{}}
	w.agents = append(w.agents, a)
	a.connect()
	w.settle()
	return a
}

func cpus(n int64) resource.Amount { return resource.Amount{MilliCPUs: n * 1000} }

func (a *fakeAgent) connect() {
	a.w.lastSession++
	a.session, a.welcomed, a.inbound = a.w.lastSession, false, nil
	a.w.Join(a.session, a.pilot, &pb.Hello{Agent: a.id, Node: a.node, TimeLeft: int64(a.w.timeLeft), Offer: &pb.Offer{Name: a.name, Resources: a.offer.Proto()}})
}

func (a *fakeAgent) disconnect() {
	a.w.Disconnect(a.session)
	a.session, a.welcomed, a.inbound = 0, false, nil
}

func (a *fakeAgent) obey(orders *pb.Orders) {
	a.unacknowledged = slices.DeleteFunc(a.unacknowledged, func(r *pb.Report) bool { return r.Sequence <= orders.Acknowledged })
	if welcome := orders.Welcome; welcome != nil {
		a.node, a.welcomed, a.sent, a.news.Inventory = welcome.Node, true, 0, &pb.Inventory{Session: welcome.Session}
	}
	for _, order := range orders.Orders {
		switch kind := order.Kind.(type) {
		case *pb.Order_Assign:
			for _, run := range kind.Assign.Runs {
				for i := range run.Count {
					template := kind.Assign.Template
					a.queue = append(a.queue, fakeTask{taskKey{kind.Assign.Job, run.Slot + i}, resource.From(template.Needs), template.Priority, nil, run.Attempt})
				}
			}
		case *pb.Order_Part:
			a.addPart(kind.Part)
		case *pb.Order_Launch:
			a.launch(kind.Launch)
		case *pb.Order_Recall:
			a.giveBack(ranges.TasksFrom(kind.Recall))
		case *pb.Order_Cancel:
			doomed := ranges.TasksFrom(kind.Cancel)
			a.giveBack(doomed)
			a.stopParts(doomed)
			for _, task := range slices.Clone(a.running) {
				if doomed.Contains(task.job, task.slot) {
					a.end(task.taskKey, pb.Outcome_OUTCOME_CANCELLED, 143)
				}
			}
		case *pb.Order_Rejoin, *pb.Order_Stop:
			a.startOver(a.id)
			return
		}
	}
	a.start()
}

func (a *fakeAgent) giveBack(tasks ranges.Tasks) {
	a.queue = slices.DeleteFunc(a.queue, func(task fakeTask) bool {
		if tasks.Contains(task.job, task.slot) {
			a.news.Returned = append(a.news.Returned, ranges.Set{ranges.One(task.slot)}.Of(task.job))
		}
		return tasks.Contains(task.job, task.slot)
	})
}

func (a *fakeAgent) free() (resource.Amount, resource.GPUs) {
	free, gpus := a.offer, slices.Repeat(resource.GPUs{1000}, int(a.offer.MilliGPUs/1000))
	holders := slices.Clone(a.running)
	for _, p := range a.parts {
		holders = append(holders, p.booked...)
	}
	for _, task := range holders {
		free = free.Plus(-1, task.need)
		for _, i := range task.gpus {
			gpus[i] -= min(task.need.MilliGPUs, 1000)
		}
	}
	return free, gpus
}

func (a *fakeAgent) start() {
	if !a.bookParts() {
		return
	}
	free, gpus := a.free()
	slices.SortStableFunc(a.queue, func(x, y fakeTask) int { return int(y.priority-x.priority)<<16 + int(x.job) - int(y.job) })
	a.queue = slices.DeleteFunc(a.queue, func(task fakeTask) bool {
		if free.Fits(task.need) == 0 || gpus.Fits(task.need.MilliGPUs) == 0 {
			return false
		}
		task.gpus = gpus.Take(task.need.MilliGPUs)
		free, a.running = free.Plus(-1, task.need), append(a.running, task)
		if a.w.starts[task.taskKey]++; a.w.attempts[[3]uint32{task.job, task.slot, task.attempt}] {
			a.w.t.Fatalf("attempt %d of task %v starts twice", task.attempt, task.taskKey)
		}
		a.w.attempts[[3]uint32{task.job, task.slot, task.attempt}] = true
		a.news.Started = append(a.news.Started, &pb.Start{Job: task.job, Slot: task.slot, Time: a.w.now})
		return true
	})
}

// end says that the task took a millisecond, which makes the core queue tasks ahead. Its CPU time tells which attempt it was.
func (a *fakeAgent) end(task taskKey, outcome pb.Outcome, code int32) {
	i := slices.IndexFunc(a.running, func(other fakeTask) bool { return other.taskKey == task })
	attempt := a.running[i].attempt
	a.running = slices.Delete(a.running, i, i+1)
	a.news.Output = append(a.news.Output, &pb.Chunk{Job: task.job, Slot: task.slot, Stream: pb.Stream_STREAM_STDOUT, Data: []byte("x")})
	a.news.Results = append(a.news.Results, &pb.Result{
		Job: task.job, Slot: task.slot, Outcome: outcome, ExitCode: code, Started: a.w.now, Duration: int64(time.Millisecond), CpuTime: int64(attempt),
	})
}

// finish ends the oldest running task.
func (a *fakeAgent) finish(code int32) {
	a.end(a.running[0].taskKey, pb.Outcome_OUTCOME_EXITED, code)
	a.start()
}

func (a *fakeAgent) report() {
	if a.news.Inventory != nil {
		held := ranges.Tasks{}
		for _, task := range slices.Concat(a.queue, a.running) {
			held.Add(task.job, ranges.One(task.slot))
		}
		for _, p := range a.parts {
			held.Add(p.job, ranges.One(p.slot))
		}
		a.news.Inventory.Held = held.List()
	}
	if proto.Size(a.news) > 0 {
		a.sequence++
		_, a.news.FreeGpus = a.free()
		a.news.Sequence, a.unacknowledged, a.news = a.sequence, append(a.unacknowledged, a.news), &pb.Report{}
	}
	for _, report := range a.unacknowledged {
		if a.welcomed && report.Sequence > a.sent {
			a.sent, a.outbound = report.Sequence, append(a.outbound, sentReport{a.session, report})
		}
	}
	for !a.w.slow && a.deliver() {
	}
}

// jobsRunning lists the job of each running task.
func (a *fakeAgent) jobsRunning() []uint32 {
	counts := map[uint32]int{}
	for _, task := range a.running {
		counts[task.job]++
	}
	var jobs []uint32
	for _, job := range slices.Sorted(maps.Keys(counts)) {
		jobs = append(jobs, slices.Repeat([]uint32{job}, counts[job])...)
	}
	return jobs
}
