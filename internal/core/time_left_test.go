package core

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func step(name string, group *pb.Group, afterEach ...string) *pb.Group {
	group.Name, group.AfterEach = name, afterEach
	return group
}

// lengths has so many tasks of the first number of seconds, then so many of the next, and so on.
func lengths(countsAndSeconds ...int) (seconds []int) {
	for pair := range slices.Chunk(countsAndSeconds, 2) {
		seconds = append(seconds, slices.Repeat(pair[1:], pair[0])...)
	}
	return seconds
}

// TestTheTimeLeftComesTrue asks each second, and compares each answer with when the work really ends.
func TestTheTimeLeftComesTrue(t *testing.T) {
	limited := func(group *pb.Group, most uint32) *pb.Group {
		group.MaxRunning = most
		return group
	}
	withGPU := needing(resource.Amount{MilliCPUs: 1000, MilliGPUs: 1000})
	type job struct {
		steps   []*pb.Group
		seconds []int
	}
	for name, c := range map[string]struct {
		jobs []job
		// There must be an estimate for this share of the time.
		leastKnown float64
	}{
		"long tasks in few rounds": {[]job{{[]*pb.Group{array(17, 1)}, []int{100}}}, 0.6},
		"tasks of many lengths":    {[]job{{[]*pb.Group{array(300, 1)}, []int{4, 19, 7, 12, 2, 15, 9}}}, 0.9},
		"a limit":                  {[]job{{[]*pb.Group{limited(array(20, 1), 2)}, []int{20}}}, 0.8},
		"quick tasks before long":  {[]job{{[]*pb.Group{array(16, 1)}, lengths(2, 1, 14, 100)}}, 0.4},
		"a short step and a long one": {[]job{{
			[]*pb.Group{step("a", limited(array(60, 1), 2)), step("b", array(60, 2), "a")}, lengths(60, 2, 60, 20),
		}}, 0.8},
		"a step on few GPUs": {[]job{{
			[]*pb.Group{step("a", array(30, 1)), step("b", array(30, 1, withGPU), "a")}, lengths(30, 3, 30, 20),
		}}, 0.8},
		"two jobs": {[]job{{[]*pb.Group{array(40, 1)}, []int{5}}, {[]*pb.Group{array(80, 1)}, []int{30}}}, 0.8},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTimedWorld(t, richNode)
			for _, j := range c.jobs {
				w.seconds[w.submit(j.steps...)] = j.seconds
			}
			var ofAll, ofLast []float64
			for !w.Core.tasks.areFinished() {
				forecast := w.Forecast()
				ofAll = append(ofAll, inSeconds(forecast.All.TimeLeft))
				ofLast = append(ofLast, inSeconds(forecast.Jobs[uint32(len(c.jobs))].GetTimeLeft()))
				w.passSecond()
			}
			checkEstimates(t, ofAll, c.leastKnown)
			checkEstimates(t, ofLast, c.leastKnown)
		})
	}
}

// checkEstimates takes one for each second until the end. An error of a quarter, and a tenth of the whole, is fine.
// So is one wrong answer, in the very second in which the first tasks end.
func checkEstimates(t *testing.T, estimates []float64, leastKnown float64) {
	t.Helper()
	whole := float64(len(estimates))
	known := 0.0
	for second, estimate := range estimates {
		if estimate == 0 {
			continue
		}
		known++
		if truth := whole - float64(second); known > 1 && math.Abs(estimate-truth) > truth/4+whole/10 {
			t.Fatalf("after %d s, %g s were said to be left, and %g were", second, estimate, truth)
		}
	}
	if known < leastKnown*whole {
		t.Errorf("there was an estimate in only %g of %g seconds", known, whole)
	}
}

func TestThereIsNoTimeLeftWhereThereIsDoubt(t *testing.T) {
	for doubt, prepare := range map[string]func(*timedWorld){
		doubtLongTasks: func(w *timedWorld) { w.submitTimed(array(400, 1), lengths(1, 9999, 399, 2)...) },
		doubtNoSuccess: func(w *timedWorld) {
			merge := step("merge", array(1, 1))
			merge.After = []string{"a"}
			w.seconds[w.submit(step("a", array(400, 1)), merge)] = []int{2}
		},
		doubtNoNode: func(w *timedWorld) {
			rows := array(400, 1)
			rows.Template.Sizing = &pb.Sizing{Cpus: "{cpus}"}
			small := spec.PackRow("1", []string{"1"})
			rows.Items = &pb.Items{Columns: []string{"cpus"}, Rows: slices.Repeat([][]byte{small}, 400)}
			rows.Items.Rows[399] = spec.PackRow("64", []string{"64"})
			w.submitTimed(rows, 2)
		},
		doubtNodesEnd: func(w *timedWorld) {
			w.timeLeft = time.Hour
			w.addAgent(cpus(16), 0)
			w.submitTimed(array(100_000, 16), 2)
		},
	} {
		t.Run(doubt, func(t *testing.T) {
			w := newTimedWorld(t)
			if doubt != doubtNodesEnd {
				w.addAgent(cpus(4), 0)
			}
			prepare(w)
			w.passSeconds(20)
			forecast := w.Forecast()
			for _, estimate := range []*pb.Estimate{forecast.All, forecast.Jobs[1]} {
				w.equal([]any{estimate.Rate > 0, estimate.TimeLeft, estimate.Doubt}, []any{true, int64(0), doubt})
			}
			w.equal(forecast.NodesEndFirst, doubt == doubtNodesEnd)
		})
	}
}

func TestTheRateLeavesOutTheWaitForNodesAndFollowsChanges(t *testing.T) {
	w := newTimedWorld(t)
	w.submitTimed(array(2000, 1), lengths(400, 1, 1600, 4)...)
	w.passSeconds(100)
	w.addAgent(cpus(20), 0)
	for _, c := range []struct{ seconds, rate int }{{5, 20}, {63, 5}} {
		w.passSeconds(c.seconds)
		forecast := w.Forecast()
		if rate := forecast.All.Rate; math.Abs(rate/float64(c.rate)-1) > 0.35 || forecast.Jobs[1].Rate != rate {
			t.Errorf("the rate is not %d: %v", c.rate, forecast)
		}
	}
}

func TestShortTasksGoByTheirRate(t *testing.T) {
	d := newDiary(t, 1_000_000, &pb.Template{})
	d.isServing = true
	// Each takes 10 ms of every 20, and the server hears of its start only with its end.
	const period = 20 * time.Millisecond
	d.assign(0, 0)
	for slot := range uint32(1000) {
		began := time.Duration(slot) * period
		d.assign(began.Hours(), slot+1)
		d.report((began + period).Hours(), 1, &pb.Result{
			Job: 1, Slot: slot, Outcome: pb.Outcome_OUTCOME_EXITED, Next: succeeded,
			Started: atHour(began.Hours()), Duration: int64(period / 2),
		})
	}
	if left := time.Duration(d.Forecast().All.TimeLeft); (left - 999_000*period).Abs() > time.Minute {
		t.Errorf("%s are left", left)
	}
	if booked := d.Status().MilliCpusUsed; booked != 0 || d.MilliCPUsInUse(booked) != 2000 {
		t.Errorf("%d thousandths of a CPU are booked, and %d in use", booked, d.MilliCPUsInUse(booked))
	}
}
