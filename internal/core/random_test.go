package core

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "100")
	_ = flag.Set("rapid.steps", "600")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// A history is random steps of users, agents, a batch system and the server's machine, among messages that are late,
// repeated or lost. Then all goes well until the work is done. A failure is shrunk to the few steps that it needs.
func TestRandomHistories(t *testing.T) {
	seen := map[protoreflect.Name]bool{}
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t, seen)
		t.Repeat(map[string]func(*rapid.T){"step": s.step})
		s.finishWork()
		s.checkTasks()
		s.checkReplayed()
		s.checkHistory()
		s.checkThatNothingIsLeft()
	})
	kinds := factKinds().Fields()
	// One needs a disk, and the other is too rare.
	seen["file_found"], seen["tasks_outdated"] = true, true
	for i := range kinds.Len() {
		if name := kinds.Get(i).Name(); !seen[name] && !t.Failed() {
			t.Errorf("no history has had a %s, only %s", name, slices.Sorted(maps.Keys(seen)))
		}
	}
}

func factKinds() protoreflect.OneofDescriptor {
	return (&pb.Fact{}).ProtoReflect().Descriptor().Oneofs().ByName("kind")
}

// A simulation is a world with users and a batch system of its own.
type simulation struct {
	*world
	draw draws
	// submissions are repeated until, and after, they have been acknowledged.
	submissions []*submission
	batchJobs   map[uint32]*batchJob
	poolsAdded  int
	// closedNodes are those that the stored facts say take no work.
	closedNodes closedNodes
}

type submission struct {
	request *pb.SubmitRequest
	// job is what the server has answered, and acknowledged what has reached the client.
	job, acknowledged uint32
}

// ownNodes together can hold any task or gang that is drawn, and so can a pool's pilots.
var ownNodes = []resource.Amount{
	{MilliCPUs: 4000, MilliGPUs: 2000, MemoryMiB: 8192},
	{MilliCPUs: 2000, MilliGPUs: 1000, MemoryMiB: 8192},
	{MilliCPUs: 1000, MemoryMiB: 8192},
}

func newSimulation(t *rapid.T, seen map[protoreflect.Name]bool) *simulation {
	s := &simulation{world: newWorld(t), draw: draws{t}, batchJobs: map[uint32]*batchJob{}, closedNodes: newClosedNodes()}
	s.committed = func(facts []*pb.Fact) {
		for _, fact := range facts {
			seen[fact.ProtoReflect().WhichOneof(factKinds()).Name()] = true
			s.checkPlacement(fact)
		}
		for _, submitted := range s.submissions {
			submitted.acknowledged = max(submitted.acknowledged, submitted.job)
		}
	}
	if s.draw.oneIn(2) {
		s.addRandomPool()
	}
	if !s.draw.oneIn(4) {
		s.addOwnNodes()
	}
	s.isSlow = !s.draw.oneIn(8)
	return s
}

func (s *simulation) addOwnNodes() {
	s.timeLeft = 0
	for _, offer := range ownNodes {
		s.addAgent(offer, 0)
	}
}

// steps are drawn by weight.
var steps = []struct {
	name   string
	weight int
	take   func(*simulation)
}{
	{"commit", 200, (*simulation).commit},
	{"an agent reports", 220, onAgent((*fakeAgent).report)},
	{"a task ends", 170, (*simulation).endTask},
	{"a gang's part ends", 70, (*simulation).endPart},
	{"an agent connects", 80, (*simulation).reconnect},
	{"time passes", 60, (*simulation).letTimePass},
	{"output is written", 30, func(s *simulation) { s.writeSharedFiles() }},
	{"hooks run", 10, (*simulation).runHooks},
	{"a head reports", 20, func(s *simulation) { s.onAgent(func(a *fakeAgent) { a.notify(1, s.draw.oneIn(2)) }) }},

	{"submit", 20, (*simulation).submitJob},
	{"submit a cluster", 3, (*simulation).submitCluster},
	{"repeat a submission", 8, (*simulation).repeatSubmission},
	{"resume", 12, (*simulation).resumeJob},
	{"cancel", 15, func(s *simulation) { _, _ = s.Cancel(&pb.ChangeRequest{Target: s.randomTarget()}) }},
	{"retry", 20, (*simulation).retryTasks},
	{"forget", 8, (*simulation).forgetJob},
	{"scale", 4, (*simulation).scaleCluster},
	{"drain or undrain", 8, (*simulation).drainNode},
	{"off", 2, (*simulation).turnNodeOff},
	{"change a pool", 4, (*simulation).changePool},

	{"the batch system answers", 40, func(s *simulation) { s.answerBatchOrder(s.draw.oneIn(8)) }},
	{"a pilot starts", 15, func(s *simulation) { s.onBatchJob(s.startBatchJob) }},
	{"a pilot is killed", 2, func(s *simulation) { s.onBatchJob(s.endBatchJob) }},
	{"the server polls", 15, (*simulation).pollBatchSystem},

	{"the server crashes", 8, (*simulation).crash},
	{"the disk fills or is freed", 6, (*simulation).fillOrFreeDisk},
	{"a connection drops", 15, onAgent((*fakeAgent).disconnect)},
	// The server may not have noticed that the old connection is dead.
	{"an agent connects anew", 8, onAgent((*fakeAgent).connect)},
	{"a node is lost", 3, (*simulation).loseNode},
}

func (s *simulation) step(t *rapid.T) {
	total := 0
	for _, step := range steps {
		total += step.weight
	}
	left := s.draw.below(total)
	for _, step := range steps {
		left -= step.weight
		if left < 0 {
			t.Log(step.name)
			step.take(s)
			break
		}
	}
	s.passMessages()
	s.checkBookings()
}

func (s *simulation) passMessages() {
	for _, a := range s.agents {
		switch choice := s.draw.below(16); {
		case choice >= 11:
			a.receive()
		case choice >= 6:
			a.deliver()
		case choice == 5 && len(a.outbound) > 0:
			a.outbound = slices.Insert(a.outbound, 1+s.draw.below(len(a.outbound)), a.outbound[0])
		}
	}
}

// finishWork mends all, and has every task succeed. A pool does the work, if there is one.
func (s *simulation) finishWork() {
	s.isSlow = false
	s.Hold("")
	for _, submitted := range s.submissions {
		s.send(submitted)
	}
	// One that has been given up is told so first.
	for range 2 {
		for _, a := range s.agents {
			a.connect()
		}
		s.settle()
	}
	s.passLease()
	for _, cl := range s.clusters {
		if !cl.isOver() {
			_, err := s.Cancel(&pb.ChangeRequest{Target: jobName(cl.job.id)})
			s.check(err)
		}
	}
	s.provideNodes()
	const mostIdleRounds = 20
	for idleRounds := 0; !s.Core.tasks.areFinished(); idleRounds++ {
		if s.goWell(time.Second) {
			idleRounds = 0
		}
		if idleRounds > mostIdleRounds {
			s.t.Fatalf("work is stuck: %v\n%v\n%v", s.Jobs(), s.Nodes(), s.Pilots())
		}
	}
	s.commit()
}

func (s *simulation) provideNodes() {
	_, _ = s.Drain(&pb.DrainRequest{Selection: &pb.Selection{All: true}, Undo: true})
	for _, pool := range s.Pools() {
		s.setPool(pool.Spec.Name, pool.Spec.Nodes, false)
	}
	if len(s.Pools()) == 0 {
		s.addOwnNodes()
	}
}

// goWell lets some time pass in which nothing fails, and reports whether any task has ended.
func (s *simulation) goWell(d time.Duration) (hasProgressed bool) {
	hasProgressed = s.writeSharedFiles()
	for _, a := range s.agents {
		if len(a.running) > 0 {
			a.finish(0)
			hasProgressed = true
		}
		if a.finishPart(0) {
			hasProgressed = true
		}
	}
	for len(s.batch) > 0 {
		s.answerBatchOrder(false)
	}
	for _, id := range slices.Sorted(maps.Keys(s.batchJobs)) {
		s.startBatchJob(id)
	}
	s.pollBatchSystem()
	s.pass(d)
	s.enforceTimeLimits()
	return hasProgressed
}
