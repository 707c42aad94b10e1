package core

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// fakeAgent follows the protocol with the real agent's queue, and runs tasks until the test ends them.
type fakeAgent struct {
	w        *world
	name, id string
	offer    resource.Amount
	pilot    uint32
	// ends is zero if it has no time limit.
	ends time.Time
	agentState
	// outbound reports are on their way, even after the agent has died.
	outbound []sentReport
}

// agentState is what an agent loses when it starts over.
type agentState struct {
	node       uint32
	session    uint64
	isWelcomed bool
	// An agent that has left only delivers its last reports.
	hasLeft bool
	queue   *runqueue.Queue[struct{}, *fakePart]
	running []fakeTask
	parts   []*fakePart
	// news is its next report.
	news           *pb.Report
	unacknowledged []*pb.Report
	sequence, sent uint64
	// inbound orders are on their way. nil closes the connection.
	inbound []*pb.Orders
}

type fakeTask struct {
	taskKey
	attempt uint32
	started int64
	booking runqueue.Booking
}

type sentReport struct {
	session uint64
	report  *pb.Report
}

// newAgent does not connect yet.
func (w *world) newAgent(offer resource.Amount, pilot uint32) *fakeAgent {
	a := &fakeAgent{w: w, name: fmt.Sprint("n", w.lastAgent), offer: offer, pilot: pilot}
	if w.timeLeft > 0 {
		a.ends = w.clock.Add(w.timeLeft)
	}
	a.startOver(a.name)
	w.lastAgent++
	w.agents = append(w.agents, a)
	return a
}

func (w *world) addAgent(offer resource.Amount, pilot uint32) *fakeAgent {
	a := w.newAgent(offer, pilot)
	a.connect()
	w.settle()
	return a
}

// startOver ends all tasks.
func (a *fakeAgent) startOver(id string) {
	hooks := runqueue.Hooks[struct{}, *fakePart]{Start: a.startTask, PartBooked: a.partBooked, Returned: a.returnTask}
	a.id = id
	a.agentState = agentState{queue: runqueue.New(a.offer, nil, hooks), news: &pb.Report{}}
}

// exit closes its connection, and takes it out of the world.
func (a *fakeAgent) exit() {
	a.disconnect()
	a.outbound = nil
	a.w.agents = without(slices.Clone(a.w.agents), a)
}

func (a *fakeAgent) connect() {
	a.loseConnection()
	a.w.lastSession++
	a.session = a.w.lastSession
	hello := &pb.Hello{Agent: a.id, Node: a.node, Offer: &pb.Offer{Name: a.name, Resources: a.offer.Proto()}}
	if !a.ends.IsZero() {
		hello.TimeLeft = max(1, int64(a.ends.Sub(a.w.clock)))
	}
	a.w.Join(a.session, a.pilot, hello)
}

func (a *fakeAgent) disconnect() {
	a.w.Disconnect(a.session)
	a.loseConnection()
}

// loseConnection does not tell the server.
func (a *fakeAgent) loseConnection() {
	a.session = 0
	a.isWelcomed = false
	a.inbound = nil
}

// receive and deliver pass on one message, and report whether there was one.
func (a *fakeAgent) receive() bool {
	if len(a.inbound) == 0 {
		return false
	}
	orders := a.inbound[0]
	a.inbound = a.inbound[1:]
	if orders == nil {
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
	next := a.outbound[0]
	if !a.w.Admit(next.session, next.report) {
		return false
	}
	a.outbound = a.outbound[1:]
	a.w.Report(next.session, proto.CloneOf(next.report))
	return true
}

func (a *fakeAgent) obey(orders *pb.Orders) {
	isAcknowledged := func(r *pb.Report) bool { return r.Sequence <= orders.Acknowledged }
	a.unacknowledged = slices.DeleteFunc(a.unacknowledged, isAcknowledged)
	if welcome := orders.Welcome; welcome != nil {
		a.node = welcome.Node
		a.isWelcomed = true
		a.sent = 0
		a.news.Inventory = &pb.Inventory{Session: welcome.Session}
	}
	for _, order := range orders.Orders {
		if order.GetRejoin() != "" && !a.hasLeft {
			a.startOver(a.id)
			return
		}
		if order.GetStop() != "" || order.GetRejoin() != "" {
			a.leave(order.GetStop())
		}
		if !a.hasLeft {
			a.obeyOne(order)
		}
	}
	if a.hasLeft && (!a.isWelcomed || len(a.unacknowledged) == 0 && !a.news.Left) {
		a.exit()
	}
	a.start()
}

func (a *fakeAgent) obeyOne(order *pb.Order) {
	switch kind := order.Kind.(type) {
	case *pb.Order_Assign:
		a.queue.Add(kind.Assign, struct{}{})
	case *pb.Order_Part:
		a.addPart(kind.Part)
	case *pb.Order_Launch:
		a.launch(kind.Launch)
	case *pb.Order_Recall:
		a.queue.Recall(ranges.TasksFrom(kind.Recall).Contains)
	case *pb.Order_Cancel:
		a.stop(ranges.TasksFrom(kind.Cancel).Contains, pb.Outcome_OUTCOME_CANCELLED)
	case *pb.Order_Evict:
		a.stop(ranges.TasksFrom(kind.Evict).Contains, pb.Outcome_OUTCOME_EVICTED)
	}
}

func (a *fakeAgent) stop(isChosen func(job, slot uint32) bool, outcome pb.Outcome) {
	const terminated = 143
	a.queue.Recall(isChosen)
	a.stopParts(isChosen, outcome)
	for _, task := range slices.Clone(a.running) {
		if isChosen(task.job, task.slot) {
			a.end(task.taskKey, outcome, terminated)
		}
	}
}

// leave evicts all that it has.
func (a *fakeAgent) leave(reason string) {
	if !a.hasLeft {
		a.stop(runqueue.Every, pb.Outcome_OUTCOME_EVICTED)
		a.hasLeft = true
		a.news.Left = true
		a.news.Leaving = reason
	}
}

func (a *fakeAgent) start() { a.queue.StartWhatFits() }

func (a *fakeAgent) startTask(from *runqueue.Assignment[struct{}], task runqueue.Task, booking runqueue.Booking) {
	key := taskKey{from.Job, task.Slot}
	attempt := attemptID{key, task.Attempt}
	if a.w.attempts[attempt] {
		a.w.t.Fatalf("attempt %d of task %v starts twice", task.Attempt, key)
	}
	a.w.attempts[attempt] = true
	a.w.starts[key]++
	a.running = append(a.running, fakeTask{key, task.Attempt, a.w.now, booking})
	a.news.Started = append(a.news.Started, &pb.Start{Job: key.job, Slot: key.slot, Time: a.w.now})
}

func (a *fakeAgent) returnTask(job, slot uint32) {
	a.news.Returned = append(a.news.Returned, ranges.Set{ranges.One(slot)}.Of(job))
}

func (a *fakeAgent) write(task taskKey, member uint32) {
	chunk := &pb.Chunk{Job: task.job, Slot: task.slot, Member: member, Stream: pb.Stream_STREAM_STDOUT, Data: []byte("x")}
	a.news.Output = append(a.news.Output, chunk)
}

// end gives a result whose CPU time tells which attempt it was. While the clock stands still tasks take a millisecond,
// which makes the core queue more ahead.
func (a *fakeAgent) end(key taskKey, outcome pb.Outcome, code int32) {
	i := slices.IndexFunc(a.running, func(task fakeTask) bool { return task.taskKey == key })
	task := a.running[i]
	a.running = slices.Delete(a.running, i, i+1)
	a.queue.Release(task.booking)
	a.write(key, 0)
	a.news.Results = append(a.news.Results, &pb.Result{
		Job:      key.job,
		Slot:     key.slot,
		Outcome:  outcome,
		ExitCode: code,
		Started:  task.started,
		Duration: max(a.w.now-task.started, int64(time.Millisecond)),
		CpuTime:  int64(task.attempt),
	})
}

// finish ends the oldest running task.
func (a *fakeAgent) finish(code int32) {
	a.end(a.running[0].taskKey, pb.Outcome_OUTCOME_EXITED, code)
	a.start()
}

func (a *fakeAgent) queued() (tasks []taskKey) {
	for job, slot := range a.queue.Tasks() {
		tasks = append(tasks, taskKey{job, slot})
	}
	return tasks
}

func (a *fakeAgent) inventory() []*pb.Slots {
	held := a.queued()
	for _, task := range a.running {
		held = append(held, task.taskKey)
	}
	for _, p := range a.parts {
		held = append(held, p.taskKey)
	}
	return asSet(held).List()
}

func (a *fakeAgent) report() {
	if a.news.Inventory != nil {
		a.news.Inventory.Held = a.inventory()
	}
	if proto.Size(a.news) > 0 {
		a.sequence++
		a.news.Sequence = a.sequence
		a.news.FreeGpus = slices.Clone(a.queue.FreeGPUs())
		a.unacknowledged = append(a.unacknowledged, a.news)
		a.news = &pb.Report{}
	}
	for _, report := range a.unacknowledged {
		if a.isWelcomed && report.Sequence > a.sent {
			a.sent = report.Sequence
			a.outbound = append(a.outbound, sentReport{a.session, report})
		}
	}
	for !a.w.isSlow && a.deliver() {
	}
}

// jobsRunning lists the job of each running task.
func (a *fakeAgent) jobsRunning() (jobs []uint32) {
	for _, task := range a.running {
		jobs = append(jobs, task.job)
	}
	slices.Sort(jobs)
	return jobs
}
