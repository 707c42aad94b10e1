package core

import (
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	mostLanes       = 40
	mostBars        = 600
	timelineColumns = 160
)

// attemptState is that of the attempt alone, and waiting for one that was interrupted.
func (r *record) attemptState() pb.TaskState {
	switch outcome := r.ending(); {
	case r.phase.state() == running:
		return running
	case isInterruption(outcome):
		return waiting
	case outcome == pb.Outcome_OUTCOME_CANCELLED:
		return cancelled
	case outcome == pb.Outcome_OUTCOME_EXITED && r.exitCode == 0:
		return succeeded
	}
	return failed
}

func (r *record) endBy(now int64) int64 {
	if r.phase.state() == running {
		return max(now, r.started)
	}
	return r.started + r.duration
}

// eachBar visits each attempt once for each of its nodes.
func (l *ledger) eachBar(visit func(slot, node uint32, r *record)) {
	for slot, r := range l.attempts {
		visit(slot, r.node, r)
		if l.gangs == nil {
			continue
		}
		for _, node := range l.furtherNodes(slot, r) {
			visit(slot, node, r)
		}
	}
}

// Timeline says where and when the target's job has run. It reads each record twice, and so does little for each.
func (c *Core) Timeline(t Target) *pb.Timeline {
	j, now := t.job, c.present()
	isUsed := make([]bool, len(c.nodes)+1)
	bars := 0
	start, end := int64(math.MaxInt64), int64(0)
	j.ledger.eachBar(func(_, node uint32, r *record) {
		bars++
		isUsed[node] = true
		start = min(start, r.started)
		end = max(end, r.endBy(now), r.started+1)
	})
	timeline := &pb.Timeline{Start: min(start, end), End: end}
	laneOf := c.addLanes(timeline, isUsed)
	if bars <= mostBars {
		j.ledger.eachBar(func(slot, node uint32, r *record) {
			bar := &pb.Bar{Index: j.layout.Index(slot), Start: r.started, End: r.endBy(now), State: r.attemptState()}
			laneOf[node].Bars = append(laneOf[node].Bars, bar)
		})
		return timeline
	}
	for _, lane := range timeline.Lanes {
		lane.Running = make([]float32, timelineColumns)
		lane.Failed = make([]uint32, timelineColumns)
	}
	scale := timelineColumns / float64(end-start)
	j.ledger.eachBar(func(_, node uint32, r *record) {
		from := float64(r.started-start) * scale
		to := float64(max(r.started, r.endBy(now))-start) * scale
		shade(laneOf[node], from, to, r.attemptState() == failed)
	})
	return timeline
}

// shade adds an attempt whose times are in columns.
func shade(lane *pb.Lane, from, to float64, hasFailed bool) {
	last := min(int(to), timelineColumns-1)
	for column := int(from); column < last; column++ {
		lane.Running[column] += float32(float64(column+1) - from)
		from = float64(column + 1)
	}
	lane.Running[last] += float32(to - from)
	if hasFailed {
		lane.Failed[last]++
	}
}

// addLanes returns the lane of each used node, by its number. With more than mostLanes, nodes share them.
func (c *Core) addLanes(timeline *pb.Timeline, isUsed []bool) []*pb.Lane {
	var used []*node
	for _, n := range c.nodes {
		if isUsed[n.id] {
			used = append(used, n)
		}
	}
	laneOf := make([]*pb.Lane, len(isUsed))
	for nodes := range slices.Chunk(used, max(1, (len(used)+mostLanes-1)/mostLanes)) {
		lane := &pb.Lane{First: nodes[0].name(), Node: nodes[0].id, Nodes: uint32(len(nodes))}
		timeline.Lanes = append(timeline.Lanes, lane)
		for _, n := range nodes {
			laneOf[n.id] = lane
		}
	}
	return laneOf
}
