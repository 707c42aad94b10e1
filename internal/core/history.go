package core

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// The history follows from the facts alone, so a finished workspace has it too. It costs a few additions a task.

type measure int

const (
	heldMilliCPUs measure = iota
	usedMilliCPUs
	waitingTasks
	succeededTasks
	failedTasks
	measures
)

// A bucket holds the changes that fall in one step. late is the sum of each change times how far into the step it came.
type bucket struct {
	change [measures]int64
	late   [measures]float64
}

// A series has at most `most` buckets. Then it drops the oldest, or if it is whole, joins them in pairs.
type series struct {
	start, step int64
	most        int
	whole       bool
	// before is the level of each measure at the start.
	before  [measures]int64
	buckets []bucket
}

type history struct {
	series [3]series
	// now is the time of the latest fact, and tasks are the counts that have been noted.
	now   int64
	tasks counts
}

func newHistory() history {
	return history{series: [3]series{
		{step: int64(2 * time.Second), most: 300},
		{step: int64(time.Minute), most: 360},
		{step: int64(time.Second / 4), most: 480, whole: true},
	}}
}

// reach makes the series cover a time.
func (s *series) reach(when int64) {
	if s.buckets == nil {
		s.start = when - when%s.step
	}
	for s.whole && (when-s.start)/s.step >= int64(s.most) {
		s.coarsen()
	}
	if excess := (when-s.start)/s.step + 1 - int64(s.most); excess > 0 {
		dropped := min(excess, int64(len(s.buckets)))
		for _, b := range s.buckets[:dropped] {
			for m, change := range b.change {
				s.before[m] += change
			}
		}
		s.start += excess * s.step
		s.buckets = slices.Delete(s.buckets, 0, int(dropped))
	}
	for int64(len(s.buckets)) <= (when-s.start)/s.step {
		s.buckets = append(s.buckets, bucket{})
	}
}

func (s *series) coarsen() {
	joined := make([]bucket, (len(s.buckets)+1)/2)
	for i, b := range s.buckets {
		for m := range measures {
			joined[i/2].change[m] += b.change[m]
			joined[i/2].late[m] += b.late[m] + float64(b.change[m])*float64(int64(i%2)*s.step)
		}
	}
	s.buckets = joined
	s.step *= 2
}

// advance comes before each fact. A clock that goes back leaves the history standing.
func (h *history) advance(when int64) {
	if when > h.now {
		h.now = when
		for i := range h.series {
			h.series[i].reach(when)
		}
	}
}

// add changes a measure, at a time up to now.
func (h *history) add(m measure, change, when int64) {
	for i := 0; i < len(h.series) && change != 0; i++ {
		s := &h.series[i]
		if offset := min(when, h.now) - s.start; offset < 0 || s.buckets == nil {
			s.before[m] += change
		} else {
			b, into := s.bucketAt(offset)
			b.change[m] += change
			b.late[m] += float64(change) * float64(into)
		}
	}
}

// bucketAt also returns how far into its step an offset is. Nearly all are in the last, which saves a division.
func (s *series) bucketAt(offset int64) (_ *bucket, into int64) {
	i := int64(len(s.buckets) - 1)
	if offset < i*s.step {
		i = offset / s.step
	}
	return &s.buckets[i], offset - i*s.step
}

// count comes after each fact. A retry takes back no earlier failure.
func (h *history) count(tasks counts) {
	h.add(waitingTasks, tasks[waiting]-h.tasks[waiting], h.now)
	h.add(succeededTasks, tasks[succeeded]-h.tasks[succeeded], h.now)
	h.add(failedTasks, max(0, tasks[failed]-h.tasks[failed]), h.now)
	h.tasks = tasks
}

// use takes a time by the node's clock, which may be wrong, or 0 for now.
func (h *history) use(n *node, milliCPUs, when int64) {
	if when == 0 {
		when = h.now
	}
	h.add(usedMilliCPUs, milliCPUs, max(when, n.joined))
}

func (s series) view(end int64) *pb.Series {
	s.buckets = slices.Clone(s.buckets)
	s.reach(end)
	view := &pb.Series{Start: s.start, Step: s.step, End: end}
	level := s.before
	for i, b := range s.buckets {
		length := float64(max(1, min(s.step, end-s.start-int64(i)*s.step)))
		mean := func(m measure) float64 {
			level[m] += b.change[m]
			return max(0, float64(level[m])-b.late[m]/length)
		}
		view.CpusHeld = append(view.CpusHeld, mean(heldMilliCPUs)/units.Milli)
		view.CpusUsed = append(view.CpusUsed, mean(usedMilliCPUs)/units.Milli)
		view.Waiting = append(view.Waiting, mean(waitingTasks))
		view.Succeeded = append(view.Succeeded, float64(b.change[succeededTasks]))
		view.Failed = append(view.Failed, float64(b.change[failedTasks]))
	}
	return view
}

// History reaches the present if a server is up, and else the last fact.
func (c *Core) History() *pb.History {
	answer := &pb.History{Latest: c.history.now}
	for _, s := range c.history.series {
		answer.Series = append(answer.Series, s.view(c.present()))
	}
	return answer
}

func (c *Core) present() int64 {
	if c.isServing {
		return max(c.now, c.history.now)
	}
	return c.history.now
}
