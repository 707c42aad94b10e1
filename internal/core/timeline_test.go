package core

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// ranOn returns a job whose tasks have each ended once on one of so many nodes, and a tenth of them failed.
func ranOn(w *world, nodes, tasks int, random *rand.Rand) Target {
	for range nodes {
		w.addAgent(machine(1, 1), 0)
	}
	job := &job{layout: w.jobs[0].layout, ledger: ledger{size: uint32(tasks)}}
	for slot := range uint32(tasks) {
		*job.ledger.at(slot) = record{
			started:  1e18 + int64(slot)*1e6,
			duration: random.Int64N(int64(1e4) << random.IntN(14)),
			node:     1 + random.Uint32N(uint32(nodes)),
			outcome:  uint8(pb.Outcome_OUTCOME_EXITED),
			exitCode: int16(random.IntN(10) / 9),
		}
	}
	return Target{job: job}
}

func TestATimelineShadesEachLaneByWhatRanThere(t *testing.T) {
	for seed := range uint64(5) {
		w := newWorld(t)
		w.submit(array(1, 1))
		target := ranOn(w, 3, 2000, rand.New(rand.NewPCG(seed, 0)))
		timeline := w.Timeline(target)
		w.equal([]int64{int64(len(timeline.Lanes)), timeline.Start}, []int64{3, 1e18})
		width := float64(timeline.End-timeline.Start) / timelineColumns
		for _, lane := range timeline.Lanes {
			for column := range timelineColumns {
				from, running, failures := float64(column)*width, 0.0, uint32(0)
				for _, r := range target.job.ledger.attempts {
					start, end := float64(r.started-timeline.Start), float64(r.started+r.duration-timeline.Start)
					if r.node != lane.Node {
						continue
					}
					running += max(0, min(end, from+width)-max(start, from)) / width
					if r.exitCode != 0 && min(int(end/width), timelineColumns-1) == column {
						failures++
					}
				}
				if math.Abs(float64(lane.Running[column])-running) > 1e-3 || lane.Failed[column] != failures {
					t.Fatalf("seed %d: column %d of %s has %g and %d, not %g and %d",
						seed, column, lane.First, lane.Running[column], lane.Failed[column], running, failures)
				}
			}
		}
	}
}
