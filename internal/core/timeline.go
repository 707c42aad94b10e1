package core

import (
	"iter"

	"github.com/muster-hpc/muster/internal/pb"
)

const (
	mostLanes       = 40
	mostBars        = 600
	timelineColumns = 160
)

// A stay is an attempt on one node.
type stay struct {
	slot, node uint32
	start, end int64
	state      pb.TaskState
}

func (r *record) attemptState() pb.TaskState {
	switch outcome := pb.Outcome(r.outcome); {
	case r.is(running):
		return running
	case interrupted(outcome):
		return waiting
	case outcome == pb.Outcome_OUTCOME_CANCELLED:
		return cancelled
	case outcome == pb.Outcome_OUTCOME_EXITED && r.exitCode == 0:
		return succeeded
	}
	return failed
}

// attempts yields all that have begun, in no order.
func (l *ledger) attempts(yield func(uint32, *record) bool) {
	for number, page := range l.pages {
		for i := range page {
			if page[i].started != 0 && !yield(uint32(number*pageSize+i), &page[i]) {
				return
			}
		}
	}
	for slot, earlier := range l.earlier {
		for i := range earlier {
			if earlier[i].started != 0 && !yield(slot, &earlier[i]) {
				return
			}
		}
	}
}

func (j *job) stays(now int64) iter.Seq[stay] {
	return func(yield func(stay) bool) {
		for slot, r := range j.ledger.attempts {
			s := stay{slot, r.node, r.started, r.started + r.duration, r.attemptState()}
			if s.state == running {
				s.end = max(now, s.start)
			}
			if !yield(s) {
				return
			}
			if j.ledger.gangs == nil || j.ledger.gangOf(slot, *r) == nil {
				continue
			}
			for _, p := range j.ledger.gangOf(slot, *r).parts[1:] {
				if s.node = p.Node; !yield(s) {
					return
				}
			}
		}
	}
}

// Timeline says where and when the target's job has run. It reads each of the job's records twice.
func (c *Core) Timeline(t Target) *pb.Timeline {
	timeline, stays := &pb.Timeline{}, t.job.stays(c.present())
	used, count := make([]bool, len(c.nodes)+1), 0
	for s := range stays {
		if count++; count == 1 || s.start < timeline.Start {
			timeline.Start = s.start
		}
		timeline.End, used[s.node] = max(timeline.End, s.end, s.start+1), true
	}
	laneOf := c.addLanes(timeline, used)
	width := float64(timeline.End-timeline.Start) / timelineColumns
	for s := range stays {
		lane := laneOf[s.node]
		if count <= mostBars {
			lane.Bars = append(lane.Bars, &pb.Bar{Index: t.job.layout.Index(s.slot), Start: s.start, End: s.end, State: s.state})
			continue
		}
		if lane.Running == nil {
			lane.Running, lane.Failed = make([]float32, timelineColumns), make([]uint32, timelineColumns)
		}
		from, to := float64(s.start-timeline.Start)/width, float64(max(s.start, s.end)-timeline.Start)/width
		last := min(int(to), timelineColumns-1)
		for column := int(from); column <= last; column++ {
			lane.Running[column] += float32(min(to, float64(column+1)) - max(from, float64(column)))
		}
		if s.state == failed {
			lane.Failed[last]++
		}
	}
	return timeline
}

// addLanes returns the lane of each used node, by its number.
func (c *Core) addLanes(timeline *pb.Timeline, used []bool) []*pb.Lane {
	nodes := uint32(0)
	for _, is := range used {
		if is {
			nodes++
		}
	}
	laneOf, lane := make([]*pb.Lane, len(used)), (*pb.Lane)(nil)
	for id, is := range used {
		if !is {
			continue
		}
		if lane == nil || lane.Nodes*mostLanes >= nodes {
			lane = &pb.Lane{First: c.nodes[id-1].info.GetName(), Node: uint32(id)}
			timeline.Lanes = append(timeline.Lanes, lane)
		}
		laneOf[id] = lane
		lane.Nodes++
	}
	return laneOf
}
