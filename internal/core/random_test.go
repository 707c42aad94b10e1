package core

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/resource"
)

var seeds = flag.Uint64("seeds", 60, "how many random histories to try")

// Random jobs, gangs, results, cancels, retries, dropped connections and server crashes. No node is given up, so each
// start must be one recorded attempt; all work must end; and the journal must rebuild the same state.
func TestRandomHistories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			for _, size := range []int64{4, 2, 1} {
				w.addAgent(resource.Amount{MilliCPUs: size * 1000, MilliGPUs: size / 2 * 1000}, 0)
			}
			for range 400 {
				w.randomStep(random)
			}
			w.drain()
			w.checkHistory()
		})
	}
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
	case choice < 3:
		_, err := w.Submit(&pb.SubmitRequest{Spec: randomJob(random, len(w.jobs))})
		w.check(err)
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
	for _, n := range w.liveNodes {
		var promised resource.Amount
		for _, p := range n.parts {
			promised = promised.Plus(1, p.need)
		}
		if n.offer.Fits(promised) == 0 {
			w.t.Fatalf("gangs have been promised %s of a node's %s", promised, n.offer)
		}
	}
	for _, j := range w.jobs {
		if j.spec.MaxRunning > 0 && j.held > int(j.spec.MaxRunning) {
			w.t.Fatalf("job %d has %d tasks on nodes", j.id, j.held)
		}
	}
}

func (w *world) drain() {
	for _, a := range w.agents {
		a.connect()
	}
	idleRounds := 0
	for w.settle(); w.Core.tasks.unfinished() > 0; w.pass(60 * time.Millisecond) {
		progress := false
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

func (w *world) checkHistory() {
	rebuilt := w.replayed()
	w.equal(rebuilt.Jobs(), w.Jobs())
	w.equal(rebuilt.OutputEnd(), w.OutputEnd())
	w.equal(rebuilt.history.series[0].view(w.now), w.history.series[0].view(w.now))
	end, status := w.history.series[0].view(w.now+int64(time.Minute)), w.Status()
	last := len(end.Waiting) - 1
	w.equal([]float64{end.CpusHeld[last], end.CpusUsed[last], end.Waiting[last]},
		[]float64{float64(status.MilliCpus) / 1000, float64(status.MilliCpusUsed) / 1000, float64(status.Tasks.Waiting)})
	for _, j := range w.jobs {
		tasks := w.tasks(w.Core, j.id)
		w.equal(w.tasks(rebuilt, j.id), tasks)
		var counted counts
		for _, task := range tasks {
			counted[task.State]++
			// A gang may be stopped before its launch has reached any node.
			if starts := w.starts[taskKey{j.id, task.Slot}]; j.layout.Gang(task.Slot) == nil || starts > len(task.Attempts) {
				w.equal(len(task.Attempts), starts)
			}
			if g := j.groupOf(task.Slot); len(task.Attempts) > 0 && g.blockers+j.blockers > 0 {
				w.t.Fatalf("task %d.%d ran before what it depends on", j.id, task.Slot)
			}
		}
		w.equal(counted, j.tasks)
	}
}
