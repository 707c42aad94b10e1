package core

import (
	"strings"
	"testing"
	"time"

	clusterjob "github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func machine(cpus, gib int64) resource.Amount {
	return resource.Amount{MilliCPUs: cpus * 1000, MemoryMiB: gib << 10}
}

func (w *world) trySpark(request clusterjob.Request) error {
	request.Framework = "spark"
	if request.Worker == nil {
		request.Worker = &pb.Resources{}
	}
	job := &pb.JobSpec{}
	w.check(request.Fill(job))
	_, err := w.Submit(&pb.SubmitRequest{Spec: job, MustFit: true})
	w.settle()
	return err
}

func (w *world) notify(workers uint32, isReady bool) {
	for _, a := range w.agents {
		a.notify(workers, isReady)
	}
	w.settle()
}

// shares lists what the clusters' tasks have on each node.
func (w *world) shares() (nodes []string) {
	for _, a := range w.agents {
		var shares []string
		for _, p := range a.parts {
			shares = append(shares, p.gang.Roles[0].Name+" "+p.booked[0].Need.String())
		}
		nodes = append(nodes, strings.Join(shares, "; "))
	}
	return nodes
}

func (w *world) checkReplay() {
	w.equal(w.replayed().Clusters(), w.Clusters())
	w.equal(w.tasks(w.replayed(), 1), w.tasks(w.Core, 1))
}

func TestWorkersGetTheirNodesLessTheHeadsShareOnOne(t *testing.T) {
	for name, c := range map[string]struct {
		request clusterjob.Request
		want    []string
	}{
		"by default": {
			clusterjob.Request{},
			[]string{"head 1 CPU, 512 MiB; worker 15 CPUs, 63.5 GiB", "worker 8 CPUs, 32 GiB"},
		},
		"with a driver": {
			clusterjob.Request{Driver: []string{"x"}},
			[]string{"head 1 CPU, 2 GiB; worker 15 CPUs, 62 GiB", "worker 8 CPUs, 32 GiB"},
		},
		"more workers than nodes": {
			clusterjob.Request{Workers: 4, Driver: []string{"x"}},
			[]string{
				"head 1 CPU, 2 GiB; worker 7.5 CPUs, 31 GiB; worker 7.5 CPUs, 31 GiB",
				"worker 4 CPUs, 16 GiB; worker 4 CPUs, 16 GiB",
			},
		},
		"measured out to the last CPU": {
			clusterjob.Request{Workers: 3, Worker: &pb.Resources{MilliCpus: 8000}, Driver: []string{"x"}},
			[]string{"head 0 CPUs, 2 GiB; worker 8 CPUs, 31 GiB; worker 8 CPUs, 31 GiB", "worker 8 CPUs, 32 GiB"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addAgent(machine(16, 64), 0)
			w.addAgent(machine(8, 32), 0)
			w.check(w.trySpark(c.request))
			w.notify(0, false)
			w.equal(w.shares(), c.want)
			w.checkReplay()
		})
	}
}

func TestAWorkerWaitsForYoungTasksAndNotForOldOnes(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(machine(16, 64), 0)
	w.submit(array(1, 5))
	w.pass(time.Minute)
	w.submit(array(1000, 1))
	w.check(w.trySpark(clusterjob.Request{}))
	for range 20 {
		if last := a.running[len(a.running)-1]; last.job == 2 {
			a.end(last.taskKey, pb.Outcome_OUTCOME_EXITED, 0)
			a.start()
		}
		w.notify(0, false)
		w.pass(60 * time.Millisecond)
	}
	w.equal(w.shares(), []string{"head 1 CPU, 512 MiB; worker 10 CPUs, 63.5 GiB"})
}

func TestWorkersThatCanNeverFitAreRefused(t *testing.T) {
	w := newWorld(t)
	w.addAgent(machine(2, 4), 0)
	err := w.trySpark(clusterjob.Request{Workers: 3, Worker: &pb.Resources{MilliCpus: 1000}})
	w.equal(strings.Contains(err.Error(), "can hold 2 of 3 workers with 1 CPU"), true)
	w.check(w.trySpark(clusterjob.Request{Workers: 3, MinWorkers: 2, Worker: &pb.Resources{MilliCpus: 1000}}))
	w.equal(strings.Contains(w.trySpark(clusterjob.Request{}).Error(), `already a cluster "spark"`), true)
}

func TestAPoolBuysAllOfAClustersNodesAtOnce(t *testing.T) {
	w := newWorld(t)
	pool := &pb.PoolSpec{Name: "a", Nodes: 1, MaxPilots: 5, Idle: int64(time.Second), TimeLimit: int64(time.Hour)}
	w.check(w.SetPool(&pb.SetPoolRequest{Spec: pool, Create: true}, machine(4, 8).Proto()))
	w.check(w.trySpark(clusterjob.Request{Workers: 3, Time: time.Minute}))
	w.equal(w.serveBatch(3, ""), 3)
	w.addAgent(machine(4, 8), 1)
	w.addAgent(machine(4, 8), 2)
	w.equal(w.serveBatch(10, ""), 0)
	w.notify(0, false)
	// The wait for the last pilot does not count against the deadline.
	w.equal(w.serveBatch(600, ""), 0)
	w.addAgent(machine(4, 8), 3)
	w.equal(w.Jobs()[0].Tasks.Running, int64(4))
	w.serveBatch(302, "")
	w.equal(w.Clusters()[0].Reason, "it was not ready within 5m (--timeout): spark reports 0 of 3 workers")
	w.equal(w.Jobs()[0].State, failed)
	w.checkReplay()
}

func TestAClusterGrowsOntoIdleNodesUntilItIsScaled(t *testing.T) {
	w := newWorld(t)
	w.addAgent(machine(4, 8), 0)
	w.check(w.trySpark(clusterjob.Request{}))
	w.notify(1, true)
	w.addAgent(machine(4, 8), 0)
	w.pass(time.Second)
	w.equal(w.shares()[1], "worker 4 CPUs, 8 GiB")

	for _, workers := range []uint32{1500, 1} {
		_, err := w.ScaleCluster(&pb.ScaleClusterRequest{Name: "spark", Workers: workers})
		w.check(err)
		w.pass(time.Second)
		w.pass(time.Second)
		w.equal(w.Clusters()[0].Wanted, workers)
		w.checkReplay()
	}
	w.equal(w.shares()[1], "")
}

func TestAWorkerIsReplacedUntilItKeepsFailing(t *testing.T) {
	w := newWorld(t)
	w.addAgent(machine(4, 8), 0)
	b := w.addAgent(machine(4, 8), 0)
	w.check(w.trySpark(clusterjob.Request{}))
	w.notify(2, true)
	for _, code := range []int32{0, 137, 1} {
		w.equal(b.finishPart(code), true)
		w.pass(time.Second)
	}
	w.pass(time.Second)
	w.equal([]any{w.shares()[1], w.Clusters()[0].State}, []any{"", "ready"})
	w.equal(w.warnings(w.jobs[0]), reasonList{"worker[0] failed on node n1: exit code 1; the cluster goes on without it"})
	w.addAgent(machine(4, 8), 0)
	w.pass(time.Second)
	w.equal(w.shares()[1:], []string{"", "worker 4 CPUs, 8 GiB"})
}

func TestClustersThatWouldWaitForEverAreRefusedOrEnded(t *testing.T) {
	w := newWorld(t)
	w.timeLeft = time.Hour
	w.addAgent(machine(8, 4), 0)
	b := w.addAgent(machine(8, 4), 0)
	refused := func(request clusterjob.Request, part string) {
		t.Helper()
		if err := w.trySpark(request); err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want %q, got %v", part, err)
		}
	}
	refused(clusterjob.Request{Time: 2 * time.Hour}, "--time does not fit")
	refused(clusterjob.Request{Workers: 16, Worker: &pb.Resources{MilliCpus: 1000}}, "can hold 15 of 16 workers")
	w.check(w.trySpark(clusterjob.Request{}))
	w.notify(0, false)
	refused(clusterjob.Request{Driver: []string{"x"}}, "beside the cluster spark")

	b.disconnect()
	w.serveBatch(400, "")
	w.equal(strings.Contains(w.Clusters()[0].Reason, "can hold 1 of 2 workers"), true)
}
