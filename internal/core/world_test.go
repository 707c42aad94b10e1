package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// world is a core with a journal in memory, a simulated clock, and simulated agents.
type world struct {
	t rapid.TB
	*Core
	clock       time.Time
	journal     [][]byte
	agents      []*fakeAgent
	batch       []BatchOrder
	lastSession uint64
	lastAgent   int
	// timeLeft is what new agents have.
	timeLeft time.Duration
	// starts counts how often each task has been started.
	starts map[taskKey]int
	// attempts has those of tasks that are no gangs.
	attempts map[attemptID]bool
	// While isSlow is set, messages wait until the test delivers them.
	isSlow bool
	// committed, unless it is nil, sees the facts of each commit.
	committed func([]*pb.Fact)
}

type attemptID struct {
	taskKey
	number uint32
}

func newWorld(t rapid.TB) *world {
	w := &world{t: t, clock: time.Unix(1e9, 0), starts: map[taskKey]int{}, attempts: map[attemptID]bool{}}
	w.restart()
	return w
}

func (w *world) facts() []*pb.Fact {
	facts := make([]*pb.Fact, len(w.journal))
	for i, stored := range w.journal {
		facts[i] = &pb.Fact{}
		w.check(proto.Unmarshal(stored, facts[i]))
	}
	return facts
}

func (w *world) replayed() *Core {
	c := New()
	for _, fact := range w.facts() {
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
		a.loseConnection()
		a.outbound = nil
	}
}

func (w *world) check(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	// A readable difference takes far longer than a comparison.
	if !cmp.Equal(want, got, cmp.Comparer(proto.Equal)) {
		w.t.Helper()
		w.t.Fatalf("-want +got:\n%s", cmp.Diff(want, got, protocmp.Transform()))
	}
}

func (w *world) store(facts []*pb.Fact) {
	for _, fact := range facts {
		stored, err := proto.Marshal(fact)
		w.check(err)
		w.journal = append(w.journal, stored)
	}
}

func (w *world) compact() {
	compaction := w.Compaction()
	var facts []*pb.Fact
	for _, fact := range w.facts() {
		facts = append(facts, compaction.Rewrite(fact)...)
	}
	w.journal = nil
	w.store(append(facts, compaction.Rest()...))
}

func (w *world) commit() {
	effects := w.Take(nil)
	w.store(effects.Facts)
	w.batch = append(w.batch, effects.Batch...)
	if w.committed != nil {
		w.committed(effects.Facts)
	}
	for _, a := range w.agents {
		if orders := effects.Orders[a.session]; orders != nil {
			a.inbound = append(a.inbound, orders)
		}
		if a.session != 0 && slices.Contains(effects.Dropped, a.session) {
			a.inbound = append(a.inbound, nil)
		}
		for !w.isSlow && a.receive() {
		}
	}
}

// settle exchanges messages until nobody has anything to say.
func (w *world) settle() {
	const enoughRounds = 6
	for range enoughRounds {
		for _, a := range w.agents {
			a.report()
		}
		w.commit()
	}
}

// advance moves the clock, while connected agents send heartbeats.
func (w *world) advance(d time.Duration) {
	w.clock = w.clock.Add(d)
	w.SetTime(w.clock)
	for _, a := range w.agents {
		if a.session != 0 {
			w.Report(a.session, &pb.Report{})
		}
	}
}

// pass lets leases run for at most a second, however long it is.
func (w *world) pass(d time.Duration) {
	w.advance(d)
	w.Tick(min(d, time.Second))
	w.settle()
}

func cpus(n int64) resource.Amount { return resource.Amount{MilliCPUs: n * 1000} }

func template(needs resource.Amount) *pb.Template {
	return &pb.Template{Command: [][]byte{[]byte("x")}, Needs: needs.Proto()}
}

func array(size, cpusEach int64, changes ...func(*pb.Template)) *pb.Group {
	group := &pb.Group{Template: template(cpus(cpusEach)), Array: []*pb.IndexRange{{Last: size - 1, Step: 1}}}
	for _, change := range changes {
		change(group.Template)
	}
	return group
}

func role(name string, size uint32, milliCPUs int64) *pb.Role {
	return &pb.Role{Name: name, Size: size, Template: template(resource.Amount{MilliCPUs: milliCPUs})}
}

// gangOf is one gang whose members each need so many CPUs.
func gangOf(members, nodes uint32, cpus int64, changes ...func(*pb.Template)) *pb.Group {
	group := array(1, 1, changes...)
	group.Template.Gang = &pb.Gang{Nodes: nodes, Roles: []*pb.Role{role("worker", members, cpus*1000)}}
	return group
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
