package feed

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// series has a step for each number of finished tasks, and the same CPUs in use in all.
func series(step time.Duration, used float64, finished ...float64) *pb.Series {
	n := len(finished)
	return &pb.Series{
		Step: int64(step), End: int64(step) * int64(n),
		Succeeded: finished, Failed: make([]float64, n), CpusUsed: slices.Repeat([]float64{used}, n),
	}
}

func TestTheRateIsTakenOverEnoughTasks(t *testing.T) {
	quiet := series(2*time.Second, 8, make([]float64, 300)...)
	for name, c := range map[string]struct {
		series []*pb.Series
		rate   float64
	}{
		"the last ten seconds":     {[]*pb.Series{series(5*time.Second, 8, 9000, 100, 300)}, 40},
		"the last fifty tasks":     {[]*pb.Series{series(5*time.Second, 8, 9000, 30, 0, 0, 20)}, 2.5},
		"not the wait for nodes":   {[]*pb.Series{series(5*time.Second, 0, 9000, 0, 0, 10, 10)}, 2},
		"long tasks":               {[]*pb.Series{quiet, series(100*time.Second, 8, 9000, 60, 0, 0)}, 0.2},
		"unknown before the first": {[]*pb.Series{quiet, quiet}, 0},
	} {
		status := view.Status{Running: true, Tasks: view.Counts{Waiting: 80}}
		rate, left := State{Status: status, History: &pb.History{Series: c.series}}.Outlook()
		var wantLeft time.Duration
		if c.rate > 0 {
			wantLeft = time.Duration(80/c.rate+1) * time.Second
		}
		if rate != c.rate || left != wantLeft {
			t.Errorf("%s: %g a second, and %s left", name, rate, left)
		}
	}
}
