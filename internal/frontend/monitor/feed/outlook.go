package feed

import (
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// The rate is taken over at least rateWindow and rateTasks, so it is steady for long tasks and short ones.
const (
	rateWindow = 10 * time.Second
	rateTasks  = 50
)

// Outlook is how fast tasks finish, and how long the rest would take at that rate. Both are 0 if they are not known.
func (s State) Outlook() (perSecond float64, left time.Duration) {
	unfinished := s.Tasks.Waiting + s.Tasks.Running
	if !s.Running || unfinished == 0 {
		return 0, 0
	}
	// The series go from the finest and shortest to the coarsest and longest.
	for _, series := range s.History.GetSeries() {
		var enough bool
		perSecond, enough = recentRate(series)
		if enough {
			break
		}
	}
	if perSecond == 0 {
		return 0, 0
	}
	return perSecond, TimeLeft(float64(unfinished) / perSecond)
}

// TimeLeft rounds an estimate up to the next second, and keeps it from overflowing.
func TimeLeft(seconds float64) time.Duration { return time.Duration(min(seconds+1, 1e9)) * time.Second }

// recentRate goes back no further than the last step in which nothing ran: waiting for nodes is not slowness.
func recentRate(s *pb.Series) (perSecond float64, enough bool) {
	var done float64
	for i := range slices.Backward(s.Succeeded) {
		finished := s.Succeeded[i] + s.Failed[i]
		nothingRan := finished == 0 && s.CpusUsed[i] == 0
		isLast := i == len(s.Succeeded)-1
		if nothingRan && !isLast {
			return perSecond, true
		}
		span := time.Duration(max(1, s.End-s.Start-int64(i)*s.Step))
		done += finished
		perSecond = done / span.Seconds()
		if done >= rateTasks && span >= rateWindow {
			return perSecond, true
		}
	}
	// Unless it has dropped steps, this series has all that a coarser one has.
	return perSecond, len(s.Succeeded) > 0 && time.Duration(s.End-s.Start) < 5*time.Minute
}

// CPUsInUse also counts tasks that are over before the server hears that they have started.
func (s State) CPUsInUse() float64 {
	recent := s.History.GetSeries()[0].CpusUsed
	perSecond, _ := s.Outlook()
	tasksAreShort := perSecond >= s.CPUs
	if !tasksAreShort || len(recent) < 2 {
		return s.CPUsUsed
	}
	lastWholeStep := math.Round(10*recent[len(recent)-2]) / 10
	return min(s.CPUs, max(s.CPUsUsed, lastWholeStep))
}
