package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// closedNodes reads facts by itself, so that it does not share a mistake with the core.
type closedNodes struct {
	drained, off, offPilots map[uint32]bool
	pilotOf                 map[uint32]uint32
}

func newClosedNodes() closedNodes {
	return closedNodes{map[uint32]bool{}, map[uint32]bool{}, map[uint32]bool{}, map[uint32]uint32{}}
}

func (c closedNodes) note(fact *pb.Fact) {
	if joined := fact.GetNodeJoined(); joined != nil {
		c.pilotOf[joined.Node] = joined.Pilot
	}
	for _, node := range fact.GetNodesDrained().GetNodes() {
		c.drained[node] = fact.GetNodesDrained().Reason != ""
	}
	if off := fact.GetOffOrdered(); off.GetPilot() != 0 {
		c.offPilots[off.Pilot] = true
	} else if off != nil {
		c.off[off.Node] = true
	}
}

func (c closedNodes) has(node uint32) bool {
	return c.drained[node] || c.off[node] || c.offPilots[c.pilotOf[node]]
}

// checkPlacement sees each stored fact in turn.
func (s *simulation) checkPlacement(fact *pb.Fact) {
	s.closedNodes.note(fact)
	if assigned := fact.GetTasksAssigned(); assigned != nil {
		s.checkNodeTakes(assigned.Node, assigned.Tasks.Job, fact)
	}
	for _, part := range fact.GetGangAssigned().GetParts() {
		s.checkNodeTakes(part.Node, fact.GetGangAssigned().Job, fact)
	}
}

func (s *simulation) checkNodeTakes(node, job uint32, fact *pb.Fact) {
	if s.closedNodes.has(node) {
		s.t.Fatalf("node %d is drained or off, and gets %v", node, fact)
	}
	if ends := s.nodes[node-1].ends; ends != 0 && ends <= fact.Time {
		s.t.Fatalf("node %d has no time left, and gets a task of job %d", node, job)
	}
}

func (s *simulation) checkBookings() {
	for _, n := range s.liveNodes {
		var used, promised resource.Amount
		for _, l := range n.loads {
			used = used.Plus(l.running, l.class.Need)
		}
		for _, p := range n.parts {
			promised = promised.Plus(1, p.need)
		}
		if n.offer.Fits(used) == 0 || n.offer.Fits(promised) == 0 {
			s.t.Fatalf("of a node's %s, tasks use %s and gangs have been promised %s", n.offer, used, promised)
		}
	}
	for _, j := range s.jobs {
		if j.spec.MaxRunning > 0 && j.onNodes() > int(j.spec.MaxRunning) {
			s.t.Fatalf("job %d has %d tasks on nodes", j.id, j.held)
		}
		for _, g := range j.groups {
			for _, d := range g.demands {
				if d.counted != d.ready() || d.count != d.runnable.Len() {
					s.t.Fatalf("job %d has %d tasks ready, and its queue has counted %d", j.id, d.ready(), d.counted)
				}
			}
			if onNodes := g.held - len(j.collection.unwritten); g.spec.MaxRunning > 0 && onNodes > int(g.spec.MaxRunning) {
				s.t.Fatalf("a group of job %d has %d tasks on nodes", j.id, onNodes)
			}
		}
	}
}

func (s *simulation) checkTasks() {
	for _, j := range s.keptJobs() {
		var counted counts
		for _, task := range s.tasks(s.Core, j.id) {
			counted[task.State]++
			s.checkAttempts(j, task)
			if task.State == cancelled && j.cancellationOf(task.Slot).cause == 0 {
				s.t.Fatalf("task %d.%d is cancelled for no cause", j.id, task.Slot)
			}
			// An earlier job may have been retried since.
			if j.hasBegun(task.Slot) && j.groupOf(task.Slot).blockers > 0 {
				s.t.Fatalf("task %d.%d ran before what it depends on", j.id, task.Slot)
			}
			s.checkItem(j, task)
		}
		s.equal(counted, j.tasks)
	}
	s.checkEnds()
}

// hasBegun is of the task's current attempt, and false of an at-most-once task's failure that an edit has taken over.
func (j *job) hasBegun(slot uint32) bool {
	r := j.ledger.peek(slot)
	return r.phase == phaseSucceeded || r.phase.hasBegun() && !r.isReused() && r.attempts > 0
}

// checkItem goes by the job's description, so that it does not share a mistake with the links.
func (s *simulation) checkItem(j *job, task *pb.Task) {
	for _, name := range j.groupOf(task.Slot).spec.AfterEach {
		earlier, _ := j.layout.Find(fmt.Sprintf("%s[%d]", name, j.layout.OwnIndex(task.Slot)))
		if j.hasBegun(task.Slot) && j.stateOf(earlier.Start) != succeeded {
			s.t.Fatalf("task %d.%d ran before its item in %s", j.id, task.Slot, name)
		}
	}
}

func (s *simulation) checkAttempts(j *job, task *pb.Task) {
	key := taskKey{j.id, task.Slot}
	if s.starts[key] > len(task.Attempts) {
		s.t.Fatalf("task %v has started %d times, and has the attempts %v", key, s.starts[key], task.Attempts)
	}
	records := append(slices.Clip(j.ledger.earlier[task.Slot]), j.ledger.peek(task.Slot))
	for i, attempt := range task.Attempts {
		if _, wasTaken := j.takenFrom(task.Slot); wasTaken {
			return
		}
		if attempt.Number != uint32(i+1) || attempt.CpuTime != 0 && attempt.CpuTime != int64(attempt.Number) {
			s.t.Fatalf("task %v has another attempt's result: %v", key, task.Attempts)
		}
		// A gang may be stopped before its launch has reached any node.
		mayBeUnstarted := j.layout.Gang(task.Slot) != nil || s.nodes[records[i].node-1].isGone() && attempt.Started == 0
		if !mayBeUnstarted && !s.attempts[attemptID{key, attempt.Number}] {
			s.t.Fatalf("attempt %d of task %v was spent, and never started", attempt.Number, key)
		}
	}
}

func (s *simulation) checkReplayed() { s.checkSame(s.replayed(), s.Core) }

func (s *simulation) checkSame(got, want *Core) {
	s.equal(storedState(got), storedState(want))
	for _, j := range want.keptJobs() {
		s.equal(s.tasks(got, j.id), s.tasks(want, j.id))
	}
}

// storedState leaves out what only a server knows, and what a compaction may lose.
func storedState(c *Core) (state []any) {
	state = append(state, c.Jobs(), c.Clusters(), c.Status().Tasks, c.OutputEnd(), c.Freed())
	state = append(state, c.Status().Jobs, c.Ends(EndCursor{}, nil), c.LatestEnd().String())
	for _, j := range c.keptJobs() {
		state = append(state, j.outputStart, j.blockers, j.spec.Environment)
	}
	for _, n := range c.nodes {
		state = append(state, n.sequence, n.goneReason, n.drainReason, n.offOrder() != nil)
	}
	for _, p := range c.pilots {
		state = append(state, p.stateName(), p.batchID, p.endReason, p.isCleared)
	}
	for _, pool := range c.poolsInOrder() {
		state = append(state, pool.Spec, pool.lastError)
	}
	return state
}

func (s *simulation) checkHistory() {
	recent := s.history.series[0]
	// A compacted journal has no history of what was forgotten.
	if len(s.keptJobs()) == len(s.jobs) {
		s.equal(s.replayed().history.series[0].view(s.now), recent.view(s.now))
	}
	end := recent.view(s.now + int64(time.Minute))
	last := len(end.Waiting) - 1
	s.equal([]float64{end.CpusHeld[last], end.CpusUsed[last], end.Waiting[last]},
		[]float64{float64(s.Status().MilliCpus) / 1000, 0, 0})
}

// checkThatNothingIsLeft is for a workspace that has no more work.
func (s *simulation) checkThatNothingIsLeft() {
	for range 3 {
		s.goWell(2 * idleTime)
	}
	// After a failure, the next try to give a pilot back may be long in coming.
	s.goWell(longestBackOff)
	s.goWell(time.Second)
	s.equal([]int{len(s.batchJobs), len(s.openPilots)}, []int{0, 0})
	s.equal([]int{len(s.classes), len(s.activeClasses)}, []int{0, 0})
	for _, j := range s.jobs {
		s.equal(j.standing.Booked.String(), resource.Amount{}.String())
	}
}
