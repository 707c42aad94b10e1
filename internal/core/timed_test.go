package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A timedWorld runs each single task for a set number of seconds. Gangs do not end.
type timedWorld struct {
	*world
	// seconds has each job's, which its tasks take in turn.
	seconds map[uint32][]int
}

func newTimedWorld(t rapid.TB, nodes ...resource.Amount) *timedWorld {
	w := &timedWorld{newWorld(t), map[uint32][]int{}}
	for _, offer := range nodes {
		w.addAgent(offer, 0)
	}
	return w
}

func (w *timedWorld) submitTimed(group *pb.Group, seconds ...int) uint32 {
	job := w.submit(group)
	w.seconds[job] = seconds
	return job
}

func (w *timedWorld) passSecond() {
	w.advance(time.Second)
	for _, a := range w.agents {
		for _, task := range slices.Clone(a.running) {
			seconds := w.seconds[task.job]
			if w.since(task.started) >= time.Duration(seconds[int(task.slot)%len(seconds)])*time.Second {
				a.end(task.taskKey, pb.Outcome_OUTCOME_EXITED, 0)
			}
		}
		a.start()
	}
	w.settle()
	w.Tick(0)
	w.settle()
}

func (w *timedWorld) passSeconds(count int) {
	for range count {
		w.passSecond()
	}
}

// secondsUntilStart returns more than most if the job has not started by then.
func (w *timedWorld) secondsUntilStart(job uint32, most int) (seconds int) {
	for ; seconds <= most && w.jobs[job-1].started == 0; seconds++ {
		w.passSecond()
	}
	return seconds
}

func (w *timedWorld) runningOf(job uint32) int { return int(w.jobs[job-1].tasks[running]) }

func (w *timedWorld) describeJobs() (lines string) {
	for _, j := range w.jobs {
		class := j.groups[0].first().class
		lines += fmt.Sprintf("%d: %s; priority %d; limit %s; takes %v s; tasks by state %v\n",
			j.id, class.describeNeed(), class.Priority, class.Limit, w.seconds[j.id], j.tasks[waiting:])
	}
	return fmt.Sprint(lines, len(w.agents), " nodes")
}

func limit(seconds int) func(*pb.Template) {
	return func(t *pb.Template) { t.TimeLimit = int64(seconds) * int64(time.Second) }
}

func needing(need resource.Amount) func(*pb.Template) {
	return func(t *pb.Template) { t.Needs = need.Proto() }
}

var richNode = resource.Amount{MilliCPUs: 8000, MilliGPUs: 2000, MemoryMiB: 8000, Named: map[string]int64{"licence": 4}}

func (d draws) smallNeed() resource.Amount {
	need := resource.Amount{
		MilliCPUs: pick[int64](d, 500, 1000, 1000, 2000),
		MilliGPUs: pick[int64](d, 0, 0, 500, 1000),
		MemoryMiB: pick[int64](d, 0, 1000, 2500),
	}
	if d.oneIn(3) {
		need.Named = map[string]int64{"licence": 1}
	}
	return need
}

// largeTask needs all of one of a rich node's resources, or is a gang for all CPUs of so many.
func (d draws) largeTask(nodes int, changes ...func(*pb.Template)) *pb.Group {
	need := cpus(1)
	switch d.below(5) {
	case 0:
		need.MilliCPUs = richNode.MilliCPUs
	case 1:
		need.MilliGPUs = richNode.MilliGPUs
	case 2:
		need.MemoryMiB = richNode.MemoryMiB
	case 3:
		need.Named = richNode.Named
	default:
		return gangOf(uint32(nodes), uint32(nodes), 8, changes...)
	}
	return array(1, 1, append(changes, needing(need))...)
}

func TestRandomHistoriesStarveNoTask(t *testing.T) {
	const longest = 9
	rapid.Check(t, func(t *rapid.T) {
		d := draws{t}
		nodes := 1 + d.below(3)
		w := newTimedWorld(t, slices.Repeat([]resource.Amount{richNode}, nodes)...)
		someSeconds := func() int { return 1 + d.below(longest) }
		for range 1 + d.below(3) {
			sweep := array(1_000_000, 1, needing(d.smallNeed()), priority(pick[int32](d, 0, 0, -1)))
			w.submitTimed(sweep, someSeconds(), someSeconds(), someSeconds())
			w.passSeconds(d.below(5))
		}
		large := w.submitTimed(d.largeTask(1+d.below(nodes)), 1)
		// It may wait for a turn in a node's queue, for what runs, and for one wrong estimate.
		for range 4 * longest {
			if w.jobs[large-1].started != 0 {
				return
			}
			w.submitTimed(array(1, 1, needing(d.smallNeed())), someSeconds())
			w.passSecond()
		}
		t.Fatalf("job %d starves:\n%s", large, w.describeJobs())
	})
}

// The same history runs with and without the tasks that may use the held room.
func TestRandomHistoriesBackfillByTimeDelaysNoHolder(t *testing.T) {
	const longest = 20
	backfilled := 0
	rapid.Check(t, func(t *rapid.T) {
		d := draws{t}
		nodes := slices.Repeat([]resource.Amount{richNode}, 1+d.below(3))
		alone, crowded := newTimedWorld(t, nodes...), newTimedWorld(t, nodes...)
		for range len(nodes) * (1 + d.below(5)) {
			seconds, need := 1+d.below(longest), d.smallNeed()
			for _, w := range []*timedWorld{alone, crowded} {
				job := w.submitTimed(array(1, 1, needing(need), limit(seconds), priority(1)), seconds)
				// One that waits would go before the holder, on a node that depends on the others.
				if w.runningOf(job) == 0 {
					_, err := w.Cancel(&pb.ChangeRequest{Target: jobName(job)})
					w.check(err)
					w.settle()
				}
			}
		}
		group := d.largeTask(len(nodes), priority(1))
		holder := alone.submitTimed(group, 1)
		crowded.submitTimed(group, 1)
		var fillers []uint32
		for range 1 + d.below(4) {
			seconds := 1 + d.below(longest)
			filler := array(1000, 1, needing(d.smallNeed()), limit(seconds))
			fillers = append(fillers, crowded.submitTimed(filler, seconds, 1+d.below(seconds)))
		}
		due := alone.secondsUntilStart(holder, 1000)
		if got := crowded.secondsUntilStart(holder, due); got > due {
			t.Fatalf("job %d could have started after %d s:\n%s", holder, due, crowded.describeJobs())
		}
		if group.Template.Gang != nil && slices.ContainsFunc(fillers, func(job uint32) bool {
			return crowded.jobs[job-1].tasks[succeeded] > 0
		}) {
			backfilled++
		}
	})
	if backfilled == 0 && !t.Failed() {
		t.Error("no history has had a task in room that a gang held")
	}
}

func TestAnArraysOwnTimesLetItUseHeldRoom(t *testing.T) {
	w := newTimedWorld(t, cpus(4))
	w.submitTimed(array(1, 1, limit(60)), 60)
	short := w.submitTimed(array(1000, 1), 5)
	w.passSeconds(6)
	holder := w.submitTimed(array(1, 4), 1)
	w.passSeconds(30)
	w.equal(w.runningOf(short), 3)
	w.explains("3", "holds room on n0")
	w.explains("3", "it should have its room within about 24s")
	w.equal(w.secondsUntilStart(holder, 99), 24)
}

func TestTasksOfUnknownLengthStayOutOfHeldRoom(t *testing.T) {
	w := newTimedWorld(t, cpus(4))
	w.submitTimed(array(1, 1, limit(60)), 60)
	w.submitTimed(array(1, 4), 1)
	unknown := w.submitTimed(array(9, 1), 1)
	w.passSeconds(10)
	w.equal(w.runningOf(unknown), 0)
	w.explains("3", "on n0, room is held for a task of job 2, which should start within about 50s; "+
		"a task whose --time and --grace add up to under 50s may use it meanwhile")
}

func TestAWrongEstimateDelaysTheHolderOnlyOnce(t *testing.T) {
	w := newTimedWorld(t, cpus(4))
	w.submitTimed(array(1, 1, limit(20)), 20)
	// One of those that are lent the room takes 50 s, and so do others after it.
	seconds := slices.Repeat([]int{5}, 12)
	seconds[6], seconds[11] = 50, 50
	misjudged := w.submitTimed(array(1000, 1), seconds...)
	w.passSeconds(6)
	holder := w.submitTimed(array(1, 4), 1)
	w.equal(w.secondsUntilStart(holder, 200), 54)
	w.equal(w.jobs[misjudged-1].tasks[failed]+w.jobs[misjudged-1].tasks[cancelled], int64(0))
}

func TestAHoldThatMayLastForEverLetsOthersIn(t *testing.T) {
	const forever = 1e6
	w := newTimedWorld(t, cpus(4))
	w.submitTimed(array(1, 1), forever)
	w.submitTimed(array(1, 4), 1)
	brief, unknown := w.submitTimed(array(1, 1, limit(5)), 1), w.submitTimed(array(1, 1), 1)
	w.explains("2", "when it will start is not known")
	w.equal([]int{w.secondsUntilStart(brief, 999), w.secondsUntilStart(unknown, 999)}, []int{50, 550})
}

func TestATasksOwnJobsUseTheRoomThatWaitsForIt(t *testing.T) {
	w := newTimedWorld(t, cpus(4))
	parent := w.submitTimed(array(1, 1), 999)
	w.submitTimed(array(1, 4), 1)
	_, err := w.Submit(&pb.SubmitRequest{Parent: parent, Spec: &pb.JobSpec{Groups: []*pb.Group{array(9, 1)}}})
	w.check(err)
	w.settle()
	w.equal(w.runningOf(3), 3)
}

func TestAJobThatRunsSomethingIsNotStarvedByNewOnes(t *testing.T) {
	w := newTimedWorld(t, cpus(8))
	service, large := array(1, 1), array(1, 7)
	service.Name, large.Name = "service", "large"
	first := array(1, 1)
	first.Name, large.After = "first", []string{"first"}
	job := w.submit(service, first, large)
	w.seconds[job] = []int{999, 5, 999}
	for range 40 {
		for range 3 {
			w.submitTimed(array(1, 1), 5)
		}
		w.passSecond()
	}
	w.equal(w.tasks(w.Core, job)[2].State, running)
}

func TestJobsComeToEqualShares(t *testing.T) {
	for name, test := range map[string]struct {
		cpus    [2]int64
		seconds [2][]int
		want    [2]int
	}{
		"alike":           {[2]int64{1, 1}, [2][]int{{5, 7, 9}, {5, 7, 9}}, [2]int{16, 16}},
		"short and long":  {[2]int64{1, 1}, [2][]int{{1, 2}, {50, 70}}, [2]int{16, 16}},
		"small and large": {[2]int64{1, 8}, [2][]int{{5, 7, 9}, {20, 30}}, [2]int{16, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTimedWorld(t, cpus(8), cpus(8), cpus(8), cpus(8))
			var jobs [2]uint32
			for i := range jobs {
				jobs[i] = w.submitTimed(array(1_000_000, test.cpus[i]), test.seconds[i]...)
				w.passSeconds(20)
			}
			const samples = 200
			var sums [2]int
			for range samples {
				w.passSecond()
				sums[0] += w.runningOf(jobs[0])
				sums[1] += w.runningOf(jobs[1])
			}
			for i, sum := range sums {
				if got := float64(sum) / float64(samples*test.want[i]); got < 0.8 || got > 1.2 {
					t.Errorf("job %d has had %.2f of its share", jobs[i], got)
				}
			}
		})
	}
}

func TestWhyTellsOfSharesAndOfATasksTurn(t *testing.T) {
	w := newTimedWorld(t, cpus(4))
	w.submitTimed(array(100, 1), 10)
	w.passSeconds(11)
	w.submitTimed(array(100, 1), 10)
	w.explains("1", "job 2 goes first, as it has 0% of the nodes and this job has 100%")
	w.explains("1.48", "it comes after 40 tasks of its array, and should start in about 1m40s")
	w.explains("2", "it should have its room within about 9s")
}

func TestATaskIsNotLeftInAQueueBehindALongOne(t *testing.T) {
	withGPU := resource.Amount{MilliCPUs: 4000, MilliGPUs: 1000}
	w := newTimedWorld(t, withGPU, withGPU)
	w.submitTimed(array(1_000_000, 1), 1)
	w.passSeconds(3)
	w.submitTimed(array(1, 1, gpus(1000)), 999)
	w.submitTimed(array(1, 1, gpus(1000)), 20)
	third := w.submitTimed(array(1, 1, gpus(1000)), 1)
	w.startsWithin(third, 25)
}

func TestJobsThatCannotGrowTakeNothingFromOthersShares(t *testing.T) {
	w := newTimedWorld(t, slices.Repeat([]resource.Amount{cpus(8)}, 16)...)
	for range 20 {
		w.submit(array(1, 1, gpus(1000)))
	}
	w.submitTimed(array(1_000_000, 1), 5, 7, 9)
	large := w.submitTimed(array(1_000_000, 8), 20, 30)
	w.passSeconds(100)
	if got := w.runningOf(large); got < 7 || got > 9 {
		t.Errorf("it has %d of 16 nodes", got)
	}
}

// behindAHolder has a sweep, on nodes that a long task keeps a large one from.
func behindAHolder(t *testing.T, nodes int, level int32) *timedWorld {
	w := newTimedWorld(t, slices.Repeat([]resource.Amount{cpus(8)}, nodes)...)
	w.submitTimed(array(int64(nodes), 5, limit(3600)), 3600)
	w.submitTimed(array(1_000_000, 1, limit(10)), 5, 7, 9)
	w.submitTimed(array(1, 8, priority(level)), 1)
	return w
}

func (w *timedWorld) startsWithin(job uint32, most int) {
	w.t.Helper()
	if w.secondsUntilStart(job, most) > most {
		w.t.Fatalf("job %d has not started within %d s:\n%s", job, most, w.describeJobs())
	}
}

func TestLowerPrioritiesDoNotPassATaskThatMayUseHeldRoom(t *testing.T) {
	w := behindAHolder(t, 1, 1)
	w.startsWithin(w.submitTimed(array(1, 3, priority(1), limit(10)), 1), 10)
}

func TestAHolderThatWaitsLongDoesNotKeepTheNextWaiting(t *testing.T) {
	w := behindAHolder(t, 4, 0)
	w.startsWithin(w.submitTimed(array(1, 3), 1), 100)
}

func TestATaskHoldsRoomForTheAlternativeThatIsNearest(t *testing.T) {
	w := newTimedWorld(t, resource.Amount{MilliCPUs: 8000, MilliGPUs: 1000})
	w.submitTimed(array(1, 1, gpus(1000), limit(3600)), 3600)
	w.submitTimed(array(1_000_000, 1), 5, 7, 9)
	either := array(1, 1, gpus(1000), priority(1))
	either.Template.Alternatives = []*pb.Resources{cpus(4).Proto()}
	w.startsWithin(w.submitTimed(either, 1), 10)
}

func TestOfJobsThatCameTogetherAndWaitLongTheLargerGoFirst(t *testing.T) {
	for _, c := range []struct {
		busy, apart  int
		isLargeFirst bool
	}{{busy: 700, apart: 1, isLargeFirst: true}, {busy: 300, apart: 1}, {busy: 900, apart: 90}} {
		w := newTimedWorld(t, cpus(4))
		w.submitTimed(array(1, 4), c.busy)
		w.passSeconds(1)
		small := w.submitTimed(array(1, 3), 10)
		w.passSeconds(c.apart)
		large := w.submitTimed(array(1, 4), 10)
		w.passSeconds(c.busy - c.apart - 5)
		target, _ := w.Find(fmt.Sprint(small))
		reasons := strings.Join(w.Explain(target).Reasons, "\n")
		w.equal(strings.Contains(reasons, "job 3 goes first, as it has waited about as long"), c.isLargeFirst)
		w.passSeconds(8)
		w.equal([]bool{w.runningOf(large) == 1, w.runningOf(small) == 1}, []bool{c.isLargeFirst, !c.isLargeFirst})
	}
}
