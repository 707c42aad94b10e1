package core

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func priority(p int32) func(*pb.Template) { return func(t *pb.Template) { t.Priority = p } }

func gpus(milli int64) func(*pb.Template) { return func(t *pb.Template) { t.Needs.MilliGpus = milli } }

// warmUp lets the core see that the agent's tasks are short.
func (w *world) warmUp(a *fakeAgent) {
	for range 5 {
		a.finish(0)
		w.settle()
	}
	if len(a.queued()) == 0 {
		w.t.Fatal("nothing was queued ahead")
	}
}

func TestAHugeArrayIsRanges(t *testing.T) {
	w := newWorld(t)
	w.addAgent(cpus(2), 0)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	w.submit(array(50_000_000, 1))
	_, err := w.Cancel(&pb.ChangeRequest{Target: "1"})
	w.check(err)
	w.settle()
	runtime.ReadMemStats(&after)
	w.equal(w.Jobs()[0].Tasks, &pb.TaskCounts{Cancelled: 50_000_000})
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
		t.Fatalf("it took %d bytes", allocated)
	}
}

func TestOnlyShortTasksAreQueuedAhead(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(2), 0)
	w.submit(array(1000, 1))
	w.equal(len(a.queued()), 0)
	w.warmUp(a)

	w = newWorld(t)
	a = w.addAgent(cpus(2), 0)
	w.submit(array(1000, 1, func(t *pb.Template) { t.AtMostOnce = true }))
	a.finish(0)
	w.settle()
	w.equal([]int{len(a.running), len(a.queued())}, []int{2, 0})
}

func TestASeriesOfShortJobsIsQueuedAheadAndComesBackIfTheyGetLong(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(2), 0)
	for range 500 {
		w.submit(array(1, 1))
	}
	for range paceWindow {
		w.equal(len(a.queued()), 0)
		a.finish(0)
		w.settle()
	}
	w.equal(len(a.queued()) > 20, true)

	for range 10 {
		w.pass(time.Second)
	}
	w.equal([]int{len(a.running), len(a.queued())}, []int{2, 0})
}

func TestALargeTaskOfHigherPriorityIsNotStarved(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(4), 0)
	small := w.submit(array(1000, 1))
	w.warmUp(a)
	large := w.submit(array(1, 4, priority(1)))
	for range 4 {
		a.finish(0)
		w.settle()
	}
	w.equal(a.jobsRunning(), []uint32{large})
	a.finish(0)
	w.settle()
	w.equal(a.jobsRunning(), []uint32{small, small, small, small})
}

func TestRoomThatAWaitingJobCannotUseGoesToOthers(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(resource.Amount{MilliCPUs: 4000, MilliGPUs: 2000}, 0)
	onGPU := w.submit(array(100, 1, gpus(1000), priority(1)))
	w.warmUp(a)
	onCPU := w.submit(array(100, 1))
	w.equal(a.jobsRunning(), []uint32{onGPU, onGPU, onCPU, onCPU})
}

func TestAFractionOfAGPUComesFromOneDevice(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(resource.Amount{MilliCPUs: 4000, MilliGPUs: 2000}, 0)
	w.submit(array(3, 1, gpus(600)))
	w.equal(len(a.running)+len(a.queued()), 2)
	half := w.submit(array(1, 1, gpus(500)))
	b := w.addAgent(resource.Amount{MilliCPUs: 4000, MilliGPUs: 2000}, 0)
	w.equal([]any{len(a.queued()), b.jobsRunning()}, []any{0, []uint32{1, half}})
}

func TestAJobGetsItsTurnInAQueueOfShortTasks(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(2), 0)
	limited := array(3, 1, func(t *pb.Template) { t.MinTime = 1 })
	limited.MaxRunning = 1
	w.submit(limited)
	w.submit(array(100_000, 1))
	for range 500 {
		a.finish(0)
		w.settle()
	}
	w.equal(w.Jobs()[0].State, succeeded)
}

func TestQueuedTasksMoveToAnIdleNode(t *testing.T) {
	w := newWorld(t)
	busy := w.addAgent(cpus(1), 0)
	w.submit(array(20, 1))
	w.warmUp(busy)
	idle := w.addAgent(cpus(1), 0)
	for w.pass(time.Second); len(idle.running) > 0; w.pass(time.Second) {
		idle.finish(0)
	}
	w.equal(w.Jobs()[0].Tasks, &pb.TaskCounts{Succeeded: 19, Running: 1})
}

func TestALostNodeCostsNoRetryButNotForever(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(1), 0)
	w.submit(array(1, 1))
	for loss := range maxLosses {
		w.equal(len(w.tasks(w.Core, 1)[0].Attempts), loss+1)
		a.disconnect()
		for range 61 {
			w.pass(time.Second)
		}
		for range 2 {
			a.connect()
			w.settle()
		}
	}
	w.equal(w.Jobs()[0].State, failed)
}

func TestARepeatedRequestHasOneEffect(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(1), 0)
	for range 2 {
		response, err := w.Submit(&pb.SubmitRequest{Request: "s", Spec: &pb.JobSpec{Groups: []*pb.Group{array(1, 1)}}})
		w.check(err)
		w.equal(response.Job.Id, uint32(1))
		w.settle()
		w.restart()
		a.connect()
	}
	for range 2 {
		a.finish(1)
		w.settle()
		_, err := w.Retry(&pb.ChangeRequest{Request: "r", Target: "1"})
		w.check(err)
		w.settle()
	}
	w.equal([]any{len(w.Jobs()), w.Jobs()[0].State}, []any{1, failed})
}

func TestAShortLeaseOutlastsTheAgentsNoticingARestart(t *testing.T) {
	w := newWorld(t)
	w.addAgent(cpus(1), 0)
	w.Core = w.replayed()
	w.Serve(Settings{Lease: time.Second})
	w.Tick(30 * time.Second)
	w.equal(len(w.liveNodes), 1)
	w.Tick(5 * time.Second)
	w.equal(len(w.liveNodes), 0)
}

func TestASessionThatAStaleHelloDisplacedLosesNoReport(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(1), 0)
	w.submit(array(1, 1))
	w.Join(99, 0, &pb.Hello{Agent: a.name, Node: a.node})
	a.finish(0)
	w.settle()
	w.equal(a.session, uint64(0))
	a.connect()
	w.settle()
	w.equal([]any{w.Jobs()[0].State, w.starts[taskKey{1, 0}]}, []any{succeeded, 1})
}

func TestATemporaryServerDoesNotResumeWhatItCannotSeeThrough(t *testing.T) {
	w := newWorld(t)
	w.addAgent(cpus(1), 0)
	jobs := []*pb.JobSpec{
		{Name: "a", Groups: []*pb.Group{array(1, 1)}},
		{Name: "b", After: []string{"a"}, Groups: []*pb.Group{array(1, 1)}},
	}
	for _, job := range jobs {
		_, err := w.Submit(&pb.SubmitRequest{Spec: job})
		w.check(err)
	}
	w.settle()
	w.Core = w.replayed()
	w.Serve(Settings{Temporary: true})
	_, err := w.Adopt(&pb.AdoptRequest{Nodes: 1})
	w.check(err)
	for i, want := range []string{"may still be running", "job 1 has not finished"} {
		_, err := w.Submit(&pb.SubmitRequest{Spec: jobs[i], Resume: true, MustFit: true, Own: true})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnUnknownFactRefusesTheWorkspace(t *testing.T) {
	if New().Apply(&pb.Fact{}) == nil {
		t.Fatal("it was applied")
	}
}

func TestOnlyTheAnswersToSubmissionsOutlastADay(t *testing.T) {
	w := newWorld(t)
	submit := &pb.SubmitRequest{Request: "submit", Spec: &pb.JobSpec{Groups: []*pb.Group{array(1, 1)}}}
	_, err := w.Submit(submit)
	w.check(err)
	_, err = w.Cancel(&pb.ChangeRequest{Request: "cancel", Target: "1"})
	w.check(err)
	keptAfter := func(d time.Duration) []string {
		w.pass(d)
		w.restart()
		return slices.Sorted(maps.Keys(w.answers.byRequest))
	}
	w.equal(keptAfter(time.Hour), []string{"cancel", "submit"})
	w.equal(keptAfter(answerLife), []string{"submit"})
	w.check(w.Forget([]uint32{1}))
	w.equal(keptAfter(time.Hour), []string{"submit"})
	w.equal(len(keptAfter(answerLife)), 0)
}
