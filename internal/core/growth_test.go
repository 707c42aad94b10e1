package core

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A hungryTask's memory rises evenly to its peak during the first part of its time, and then stays.
type hungryTask struct {
	peakMiB float64
	seconds int
}

// longTail has a median of 2 GiB. One task in twenty needs at least twice what it otherwise would, with Pareto's tail.
func longTail(seed uint64, size int) (tasks []hungryTask) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range size {
		peak := 2048 * math.Exp(0.25*random.NormFloat64())
		if random.IntN(20) == 0 {
			peak *= min(30, 2/math.Pow(1-random.Float64(), 1/1.5))
		}
		tasks = append(tasks, hungryTask{peak, 30 + random.IntN(60)})
	}
	return tasks
}

func withMemory(request string, firstMiB int64) func(*pb.Template) {
	return func(t *pb.Template) {
		t.Sizing = &pb.Sizing{Memory: request}
		t.Needs.MemoryMib = firstMiB
	}
}

// runHungry returns the memory-hours that a job of those tasks has booked, over those of perfect requests.
func (w *world) runHungry(tasks []hungryTask, rise float64) (ratio float64, attempts int) {
	group := array(int64(len(tasks)), 1, withMemory("auto", 512))
	response, err := w.Submit(&pb.SubmitRequest{Spec: &pb.JobSpec{Name: "hungry", Groups: []*pb.Group{group}}})
	w.check(err)
	w.settle()
	j, a := w.jobs[response.Job.Id-1], w.agents[0]
	var booked, perfect float64
	for !j.tasks.areFinished() {
		w.advance(time.Second)
		for _, running := range slices.Clone(a.running) {
			task, request := tasks[running.slot], float64(running.booking.Need.MemoryMiB)
			share := w.since(running.started).Seconds() / float64(task.seconds)
			booked += request
			if task.peakMiB*min(1, share/rise) > request {
				a.end(running.taskKey, pb.Outcome_OUTCOME_OUT_OF_MEMORY, 137)
				attempts++
			} else if share >= 1 {
				a.end(running.taskKey, pb.Outcome_OUTCOME_EXITED, 0)
				a.news.Results[len(a.news.Results)-1].PeakMemoryKib = int64(task.peakMiB * 1024)
				perfect += task.peakMiB * float64(task.seconds)
				attempts++
			}
		}
		a.start()
		w.settle()
		w.Tick(0)
	}
	w.equal(j.tasks[succeeded], int64(len(tasks)))
	return booked / perfect, attempts
}

// docs/resources.md has what this logs.
func TestLearnedMemoryBooksLittleMoreThanIsNeeded(t *testing.T) {
	const size, seeds = 1000, 9
	for _, load := range []struct{ rise, most float64 }{{0.1, 1.3}, {1, 1.85}} {
		var ratios []float64
		attempts := 0
		for seed := range uint64(seeds) {
			ratio, count := newHungryWorld(t).runHungry(longTail(seed, size), load.rise)
			ratios = append(ratios, ratio)
			attempts += count
		}
		slices.Sort(ratios)
		t.Logf("rising for %v of the time: %.2f, with %.1f attempts a task", load.rise, ratios, float64(attempts)/seeds/size)
		if ratios[seeds/2] > load.most {
			t.Errorf("the median is above %v", load.most)
		}
	}
}

func newHungryWorld(t *testing.T) *world {
	w := newWorld(t)
	w.addAgent(resource.Amount{MilliCPUs: 32_000, MemoryMiB: 256 << 10}, 0)
	return w
}

func TestAJobLearnsItsMemoryFromEarlierOnesOfItsName(t *testing.T) {
	// All start at once, so they cannot learn from each other.
	alike := slices.Repeat([]hungryTask{{3000, 10}}, 30)
	w := newHungryWorld(t)
	_, first := w.runHungry(alike, 0.1)
	w.restart()
	w.agents[0].connect()
	ratio, second := w.runHungry(alike, 0.1)
	w.equal([]any{first, second, ratio < 1.15}, []any{4 * len(alike), len(alike), true})
}

func TestLearnedMemoryGrowsToWhatTheLargestNodeHas(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(resource.Amount{MilliCPUs: 1000, MemoryMiB: 3000}, 0)
	job := w.submit(array(1, 1, withMemory("auto", 512)))
	var requests []int64
	for len(a.running) > 0 {
		requests = append(requests, a.running[0].booking.Need.MemoryMiB)
		a.end(a.running[0].taskKey, pb.Outcome_OUTCOME_OUT_OF_MEMORY, 137)
		w.settle()
	}
	w.equal(requests, []int64{512, 1024, 2048, 3000})
	w.equal(w.jobs[job-1].state(), failed)
}

func TestATierCostsNoRetryAndOutlastsTheServer(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(resource.Amount{MilliCPUs: 1000, MemoryMiB: 3000}, 0)
	job := w.submit(array(1, 1, withMemory("100M,200M", 100), func(t *pb.Template) { t.Retries = 1 }))
	var requests []int64
	for len(a.running) > 0 {
		requests = append(requests, a.running[0].booking.Need.MemoryMiB)
		a.end(a.running[0].taskKey, pb.Outcome_OUTCOME_OUT_OF_MEMORY, 137)
		w.settle()
		w.restart()
		a.connect()
		w.settle()
	}
	w.equal(requests, []int64{100, 200, 200})
	w.equal(w.jobs[job-1].state(), failed)
}
