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
	for _, series := range s.History.GetSeries() {
		var enough bool
		if perSecond, enough = recentRate(series); enough {
			break
		}
	}
	if perSecond == 0 {
		return 0, 0
	}
	return perSecond, time.Duration(min(float64(unfinished)/perSecond+1, 1e9)) * time.Second
}

// recentRate goes back no further than the last step in which nothing ran: waiting for nodes is not slowness.
func recentRate(s *pb.Series) (perSecond float64, enough bool) {
	var done float64
	for i := range slices.Backward(s.Succeeded) {
		finished := s.Succeeded[i] + s.Failed[i]
		if finished == 0 && s.CpusUsed[i] == 0 && i < len(s.Succeeded)-1 {
			return perSecond, true
		}
		span := time.Duration(max(1, s.End-s.Start-int64(i)*s.Step))
		done += finished
		if perSecond = done / span.Seconds(); done >= rateTasks && span >= rateWindow {
			return perSecond, true
		}
	}
	// Unless it has dropped steps, this series has all that a coarser one has.
	return perSecond, len(s.Succeeded) > 0 && time.Duration(s.End-s.Start) < 5*time.Minute
}

// CPUsInUse also counts tasks that are over before the server hears that they have started.
func (s State) CPUsInUse() float64 {
	recent := s.History.GetSeries()[0].CpusUsed
	if perSecond, _ := s.Outlook(); len(recent) < 2 || perSecond < s.CPUs {
		return s.CPUsUsed
	}
	return min(s.CPUs, max(s.CPUsUsed, math.Round(10*recent[len(recent)-2])/10))
}
