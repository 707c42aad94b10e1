package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// addPool adds one whose nodes are expected to have so many CPUs; -1 is unknown.
func (w *world) addPool(name string, cpus int64, maxPilots uint32) {
	w.addPoolOf(name, &pb.Resources{MilliCpus: cpus * 1000}, maxPilots)
}

func (w *world) addPoolOf(name string, expected *pb.Resources, maxPilots uint32) {
	pool := &pb.PoolSpec{Name: name, Nodes: 1, MaxPilots: maxPilots, TimeLimit: int64(time.Hour)}
	pool.Idle = int64(5 * time.Minute)
	w.check(w.SetPool(&pb.SetPoolRequest{Spec: pool, Create: true}, expected))
}

// serveBatch plays the batch system for some seconds, and returns how many pilots were submitted.
func (w *world) serveBatch(seconds int, problem string) (submitted int) {
	for range seconds {
		for w.pass(time.Second); len(w.batch) > 0; w.commit() {
			order := w.batch[0]
			w.batch = w.batch[1:]
			if !order.Submit {
				w.PilotCleared(order.ID, "")
			} else {
				w.PilotSubmitted(order.ID, fmt.Sprint(order.ID), problem)
				submitted++
			}
		}
	}
	return submitted
}

func TestPoolsBuyWhatWaitingTasksCanUse(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 4, 10)
	w.addPool("b", 4, 10)
	w.equal(w.serveBatch(3, ""), 0)

	w.submit(array(5, 8))
	w.submit(array(5, 1, gpus(1000)))
	w.submit(array(5, 1, func(t *pb.Template) { t.MinTime = int64(time.Hour) }))
	w.equal(w.serveBatch(3, ""), 0)

	limited := array(1000, 2)
	limited.MaxRunning = 5
	w.submit(limited)
	w.equal(w.serveBatch(3, ""), 3)
	w.submit(array(1000, 1, func(t *pb.Template) { t.Pool = "b" }))
	w.serveBatch(3, "")
	w.equal(w.Pools()[1].PilotsQueued, uint32(10))
}

func TestAPoolLearnsThatItsNodesAreTooSmall(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", -1, 10)
	w.submit(array(100, 8))
	w.equal(w.serveBatch(3, ""), 1)
	w.addAgent(cpus(2), 1)
	w.equal(w.serveBatch(400, ""), 0)
	target, _ := w.Find("1")
	w.equal(w.Explain(target).Reasons, []string{
		"no node or pool can hold the task: in pool a it needs 8 CPUs, has 2. Ask for less, or for nodes that have more",
	})
	w.equal(w.Pilots()[0].Reason, "idle for 5m")
}

func TestPilotsAreKeptOnlyWhileTheyAreOfUse(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 1, 2)
	w.submit(array(2, 1))
	w.equal(w.serveBatch(1000, ""), 2)
	a := w.addAgent(cpus(1), 1)
	w.restart()
	a.connect()
	w.equal(w.serveBatch(1000, ""), 0)
	w.equal([]string{w.Pilots()[0].State, w.Pilots()[1].State}, []string{"running", "queued"})
	for range 2 {
		a.finish(0)
		w.settle()
	}
	w.equal(w.serveBatch(301, ""), 0)
	w.equal(len(w.openPilots), 0)
}

func TestADayOfFailingSubmitsMakesFewCalls(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 1, 100)
	w.submit(array(3, 1))
	if calls := w.serveBatch(24*3600, "sbatch: no such account"); calls >= 50 || calls < 24 {
		t.Fatalf("it made %d calls", calls)
	}
	w.equal(strings.Contains(w.Status().Warnings[0], "no such account"), true)
	w.equal(w.serveBatch(3601, ""), 3)
}

func TestOneLatePilotDoesNotShortenThePoolsTime(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 1, 1)
	w.submit(array(1, 1, func(t *pb.Template) { t.MinTime = int64(50 * time.Minute) }))
	w.timeLeft = 40 * time.Minute
	for pilot := range uint32(3) {
		w.equal(w.serveBatch(310, ""), 1)
		w.addAgent(cpus(1), pilot+1)
	}
	w.equal(w.serveBatch(310, ""), 0)
}

func TestANodeThatIsJoiningCoversItsTasks(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 1, 5)
	w.submit(array(1, 1))
	w.serveBatch(1, "")
	w.Join(1, 1, &pb.Hello{Agent: "a", Offer: &pb.Offer{Name: "a", Resources: cpus(1).Proto()}})
	w.equal(w.serveBatch(3, ""), 0)
}

func TestAPilotIsNotReplacedForTasksThatAnotherNodeHolds(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 1, 1)
	away := w.addAgent(cpus(1), 0)
	w.submit(array(2, 1))
	w.serveBatch(1, "")
	w.addAgent(cpus(1), 1).finish(0)
	away.finish(0)
	w.submit(array(20, 1))
	w.warmUp(away)
	away.disconnect()
	for pilot := w.agents[1]; len(pilot.running) > 0; w.settle() {
		pilot.finish(0)
	}
	w.serveBatch(10, "")
	w.equal(w.Pilots()[0].State, "running")
}

func TestAKeptPilotIsReplacedWhenThePoolHasChanged(t *testing.T) {
	w := newWorld(t)
	for size := range int64(2) {
		resources := cpus(size + 1).Proto()
		pool := &pb.PoolSpec{Name: "a", Nodes: 1, MinPilots: 1, MaxPilots: 1, Idle: int64(time.Hour), Resources: resources}
		w.check(w.SetPool(&pb.SetPoolRequest{Spec: pool, Create: size == 0}, resources))
		if w.serveBatch(2, "") == 1 {
			w.addAgent(cpus(1), 1)
		}
	}
	w.submit(array(1, 2))
	w.equal(w.serveBatch(3, ""), 1)
}

func TestATaskThatOutlastsItsPilotIsPointedOut(t *testing.T) {
	w := newWorld(t)
	w.timeLeft = time.Hour
	a := w.addAgent(cpus(1), 0)
	w.submit(array(1, 1))
	w.pass(time.Hour)
	a.news.Leaving = "its time is up"
	a.report()
	a.disconnect()
	w.equal(strings.Contains(w.Status().Warnings[0], "longer --time"), true)
}

func TestWhyNamesAPoolThatWouldBeWasted(t *testing.T) {
	w := newWorld(t)
	w.addPool("cpu", 4, 1)
	w.addPoolOf("a-gpu", &pb.Resources{MilliCpus: 4000, MilliGpus: 1000}, 1)
	w.submit(array(100, 1))
	w.equal(w.serveBatch(5, ""), 1)
	w.equal(w.Pilots()[0].Pool, "cpu")
	w.explains("1", "pool a-gpu is not used, as its GPUs would idle, and pool cpu has pilots in the queue. "+
		"To allow it, give the job --pool a-gpu, or run `muster pool pause cpu`")
	// The fitting pool can grow no further once its pilot runs.
	w.addAgent(cpus(4), 1)
	w.equal(w.serveBatch(5, ""), 1)
}
