package core

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

var seeds = flag.Uint64("seeds", 60, "how many random histories to try")

// Random jobs, gangs, results, cancels, retries and forgetting, with server crashes, dropped connections, and messages that are
// late, repeated or lost. With an odd seed, agents also die or are cut off past their leases. To repeat one: -run '/seed_7$'.
func TestRandomHistories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, random, losesNodes := newWorld(t), rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
			for _, size := range []int64{4, 2, 1} {
				w.addAgent(resource.Amount{MilliCPUs: size * 1000, MilliGPUs: size / 2 * 1000}, 0)
			}
			w.slow = seed%8 != 0
			for range 800 {
				w.randomStep(random)
				w.randomDeliveries(random)
				if random.IntN(100) == 0 && losesNodes {
					w.loseNode(random)
				}
				w.checkBookings()
			}
			w.drain()
			w.checkHistory(losesNodes)
		})
	}
}

func (w *world) randomDeliveries(random *rand.Rand) {
	for _, a := range w.agents {
		switch choice := random.IntN(30); {
		case choice < 10:
			a.receive()
		case choice < 20:
			a.deliver()
		case choice < 22 && len(a.outbound) > 0:
			a.outbound = slices.Insert(a.outbound, 1+random.IntN(len(a.outbound)), a.outbound[0])
		}
	}
}

// loseNode kills an agent or cuts it off, and lets the lease run out.
func (w *world) loseNode(random *rand.Rand) {
	a := w.agents[random.IntN(len(w.agents))]
	if random.IntN(2) == 0 {
		a.startOver(fmt.Sprint(random.Uint64()))
	}
	a.session, a.welcomed, a.inbound = 0, false, nil
	w.passLease()
}

func (w *world) passLease() {
	for range 8 {
		w.clock = w.clock.Add(10 * time.Second)
		w.SetTime(w.clock)
		for _, a := range w.agents {
			w.Report(a.session, &pb.Report{})
		}
		w.Tick(10 * time.Second)
	}
}

// send is a client's try. No crash may cost a job that was acknowledged, and no repetition may make a second.
func (w *world) send(s *submission) {
	response, err := w.Submit(proto.CloneOf(s.request))
	if s.acknowledged != 0 && !w.jobs[s.acknowledged-1].isForgotten {
		w.equal(response.GetJob().GetId(), s.acknowledged)
	}
	// It may name a job that has been lost unacknowledged, or forgotten.
	if err == nil {
		s.job = response.Job.Id
	}
}

// forget is a request, its commit and a compaction. Before and after, the journal must give the same state.
func (w *world) forget(random *rand.Rand) {
	if w.Forget([]uint32{1 + random.Uint32N(uint32(len(w.jobs)+1))}) != nil {
		return
	}
	w.commit()
	before, compaction := w.replayed(), w.Compaction()
	var facts []*pb.Fact
	for _, stored := range w.journal {
		fact := &pb.Fact{}
		w.check(proto.Unmarshal(stored, fact))
		facts = append(facts, compaction.Rewrite(fact)...)
	}
	w.journal = nil
	w.store(append(facts, compaction.Rest()...))
	after := w.replayed()
	w.checkSame(after, before)
	for i, n := range before.nodes {
		w.equal(after.nodes[i].sequence, n.sequence)
	}
}

// writeSharedFiles reports whether any task waited for that.
func (w *world) writeSharedFiles() (ended bool) {
	for _, news := range w.Collect(func(uint32, int) bool { return false }) {
		w.Written(news.Job, news.Ended, "")
		ended = ended || len(news.Ended) > 0
	}
	return ended
}

func randomJob(random *rand.Rand, jobs int) *pb.JobSpec {
	job := &pb.JobSpec{MaxRunning: random.Uint32N(2) * random.Uint32N(4), MaxFails: random.Uint32N(2) * random.Uint32N(4)}
	if jobs > 0 && random.IntN(4) == 0 {
		job.After = []string{fmt.Sprint(1 + random.IntN(jobs))}
	}
	for number := range 1 + random.IntN(4) {
		group := array(1+random.Int64N(12), 1+random.Int64N(2)*random.Int64N(4), func(template *pb.Template) {
			template.Priority, template.Retries = random.Int32N(2)*random.Int32N(3), random.Uint32N(2)
			template.AtMostOnce = template.Retries == 0 && random.IntN(5) == 0
			if random.IntN(4) == 0 {
				template.Stdout = &pb.Redirect{Path: []byte("out{job}")}
			}
			template.Needs.MilliGpus = []int64{0, 0, 0, 500, 2000}[random.IntN(5)]
		})
		if random.IntN(4) == 0 {
			group.Array[0].Last = random.Int64N(3)
			group.Template.Gang = randomGang(random)
		}
		group.Name, group.MaxRunning = fmt.Sprint("g", number), random.Uint32N(2)*random.Uint32N(3)
		for earlier := range number {
			if random.IntN(2) == 0 {
				group.After = append(group.After, fmt.Sprint("g", earlier))
			}
		}
		job.Groups = append(job.Groups, group)
	}
	return job
}

// randomGang fits the nodes of TestRandomHistories.
func randomGang(random *rand.Rand) *pb.Gang {
	server := role("ps", random.Uint32N(2), 1000)
	server.Service = true
	gang := &pb.Gang{Roles: []*pb.Role{server, role("worker", 3+random.Uint32N(4), 500+500*random.Int64N(2))}}
	switch random.IntN(3) {
	case 0:
		gang.Roles[1].Size, gang.Nodes = 2, 2+server.Size
	case 1:
		gang.Roles[1].Size, gang.Roles[1].Template.Needs.MilliGpus = 3, 500+500*random.Int64N(2)
	}
	return gang
}

func (w *world) randomStep(random *rand.Rand) {
	a := w.agents[random.IntN(len(w.agents))]
	target := fmt.Sprint(1 + random.IntN(len(w.jobs)+1))
	if random.IntN(2) == 0 {
		target += fmt.Sprint(".", random.IntN(12))
	}
	switch choice := random.IntN(100); {
	case choice < 2:
		s := &submission{request: &pb.SubmitRequest{Request: fmt.Sprint(random.Uint64()), Spec: randomJob(random, len(w.jobs))}}
		w.submissions = append(w.submissions, s)
		w.send(s)
	case choice == 99 && len(w.submissions) > 0:
		w.send(w.submissions[random.IntN(len(w.submissions))])
	case choice == 98:
		w.forget(random)
	case choice > 94:
		w.writeSharedFiles()
	case choice < 5:
		_, _ = w.Cancel(&pb.ChangeRequest{Target: target})
	case choice < 8:
		_, _ = w.Retry(&pb.ChangeRequest{Target: target})
	case choice < 9:
		w.restart()
	case choice < 11:
		a.disconnect()
	case choice < 12:
		// The server may not have noticed that the old connection is dead.
		a.connect()
	case choice < 14:
		w.pass(60 * time.Millisecond)
	case choice < 35:
		w.commit()
	case a.session == 0 && choice < 60:
		a.connect()
	case choice < 65:
		a.report()
	case choice < 80 && a.finishPart(random.Int32N(8)/7):
	case len(a.running) > 0:
		a.finish(random.Int32N(8) / 7)
	}
}

func (w *world) checkBookings() {
	for _, n := range w.liveNodes {
		var promised, used resource.Amount
		for _, s := range n.loads {
			used = used.Plus(s.running, s.class.Need)
		}
		if n.offer.Fits(used) == 0 {
			w.t.Fatalf("tasks use %s of a node's %s", used, n.offer)
		}
		for _, p := range n.parts {
			promised = promised.Plus(1, p.need)
		}
		if n.offer.Fits(promised) == 0 {
			w.t.Fatalf("gangs have been promised %s of a node's %s", promised, n.offer)
		}
	}
	for _, j := range w.jobs {
		if j.spec.MaxRunning > 0 && j.onNodes() > int(j.spec.MaxRunning) {
			w.t.Fatalf("job %d has %d tasks on nodes", j.id, j.held)
		}
	}
}

func (w *world) drain() {
	w.slow = false
	for _, s := range w.submissions {
		w.send(s)
	}
	// One that has been given up is told so first.
	for range 2 {
		for _, a := range w.agents {
			a.connect()
		}
		w.settle()
	}
	w.passLease()
	idleRounds := 0
	for w.settle(); w.Core.tasks.unfinished() > 0; w.pass(60 * time.Millisecond) {
		progress := w.writeSharedFiles()
		for _, a := range w.agents {
			if len(a.running) > 0 {
				a.finish(0)
				progress = true
			}
			progress = a.finishPart(0) || progress
		}
		w.pass(60 * time.Millisecond)
		if idleRounds++; progress {
			idleRounds = 0
		} else if idleRounds > 3 {
			w.t.Fatalf("work is stuck: %v", w.Jobs())
		}
	}
}

func (w *world) checkSame(got, want *Core) {
	w.equal([]any{got.Jobs(), got.Status().Tasks, got.OutputEnd(), got.Freed()}, []any{want.Jobs(), want.Status().Tasks, want.OutputEnd(), want.Freed()})
	w.equal(len(got.liveNodes), len(want.liveNodes))
	for _, j := range want.keptJobs() {
		w.equal(w.tasks(got, j.id), w.tasks(want, j.id))
		w.equal([]int64{got.jobs[j.id-1].outputStart, int64(got.jobs[j.id-1].blockers)}, []int64{j.outputStart, int64(j.blockers)})
	}
}

func (w *world) checkHistory(losesNodes bool) {
	rebuilt := w.replayed()
	w.checkSame(rebuilt, w.Core)
	// A compacted journal has no history of what was forgotten.
	if len(w.keptJobs()) == len(w.jobs) {
		w.equal(rebuilt.history.series[0].view(w.now), w.history.series[0].view(w.now))
	}
	end, status := w.history.series[0].view(w.now+int64(time.Minute)), w.Status()
	last := len(end.Waiting) - 1
	w.equal([]float64{end.CpusHeld[last], end.CpusUsed[last], end.Waiting[last]},
		[]float64{float64(status.MilliCpus) / 1000, float64(status.MilliCpusUsed) / 1000, float64(status.Tasks.Waiting)})
	for _, j := range w.keptJobs() {
		var counted counts
		for _, task := range w.tasks(w.Core, j.id) {
			counted[task.State]++
			// An attempt is spent unstarted only if its node is lost, or a gang is stopped before its launch has reached any node.
			if starts := w.starts[taskKey{j.id, task.Slot}]; j.layout.Gang(task.Slot) == nil && !losesNodes || starts > len(task.Attempts) {
				w.equal(len(task.Attempts), starts)
			}
			for i, attempt := range task.Attempts {
				if attempt.Number != uint32(i+1) || attempt.CpuTime != 0 && attempt.CpuTime != int64(attempt.Number) {
					w.t.Fatalf("task %d.%d has another attempt's result: %v", j.id, task.Slot, task.Attempts)
				}
			}
			if g := j.groupOf(task.Slot); len(task.Attempts) > 0 && g.blockers+j.blockers > 0 {
				w.t.Fatalf("task %d.%d ran before what it depends on", j.id, task.Slot)
			}
		}
		w.equal(counted, j.tasks)
	}
}
