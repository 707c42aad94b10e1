package core

import (
	"math"

	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	mostLanes       = 40
	mostBars        = 600
	timelineColumns = 160
)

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
	for slot, r := range l.current {
		if r.started != 0 && !yield(slot, r) {
			return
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

func (r *record) endBy(now int64) int64 {
	if r.is(running) {
		return max(now, r.started)
	}
	return r.started + r.duration
}

// Timeline says where and when the target's job has run. It reads each of the job's records twice, and so does little for each.
func (c *Core) Timeline(t Target) *pb.Timeline {
	l, now := &t.job.ledger, c.present()
	used, bars, start, end := make([]bool, len(c.nodes)+1), 0, int64(math.MaxInt64), int64(0)
	for slot, r := range l.attempts {
		bars, start, end, used[r.node] = bars+1, min(start, r.started), max(end, r.endBy(now), r.started+1), true
		if l.gangs != nil {
			for _, node := range l.furtherNodes(slot, r) {
				bars, used[node] = bars+1, true
			}
		}
	}
	timeline := &pb.Timeline{Start: min(start, end), End: end}
	laneOf, columnsEach := c.addLanes(timeline, used), timelineColumns/float64(end-start)
	if bars > mostBars {
		for _, lane := range timeline.Lanes {
			lane.Running, lane.Failed = make([]float32, timelineColumns), make([]uint32, timelineColumns)
		}
	}
	draw := func(lane *pb.Lane, slot uint32, r *record) {
		if bars > mostBars {
			shade(lane, float64(r.started-start)*columnsEach, float64(max(r.started, r.endBy(now))-start)*columnsEach, r.attemptState() == failed)
		} else {
			lane.Bars = append(lane.Bars, &pb.Bar{Index: t.job.layout.Index(slot), Start: r.started, End: r.endBy(now), State: r.attemptState()})
		}
	}
	for slot, r := range l.attempts {
		if draw(laneOf[r.node], slot, r); l.gangs != nil {
			for _, node := range l.furtherNodes(slot, r) {
				draw(laneOf[node], slot, r)
			}
		}
	}
	return timeline
}

// shade adds an attempt whose times are in columns.
func shade(lane *pb.Lane, from, to float64, hasFailed bool) {
	last := min(int(to), timelineColumns-1)
	for column := int(from); column < last; column++ {
		lane.Running[column] += float32(float64(column+1) - from)
		from = float64(column + 1)
	}
	if lane.Running[last] += float32(to - from); hasFailed {
		lane.Failed[last]++
	}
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
