package core

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A broken node fails tasks fastest, and so would be given the most. While a node fails what others have not, it is
// kept from its own failures and then slowed down. It is drained only on evidence that the tasks are not at fault.

const (
	// A node is slowed down after so many failures in a row, and drained no sooner.
	suspectStreak = 8
	// leastSuccesses is how many tasks among its failures must have succeeded elsewhere.
	leastSuccesses = 3
	// mostChance is how likely its streak may be, at the rate at which tasks fail on other nodes.
	mostChance = 1e-6
	// doubtTime, for each failure, is how long a node waits for the others to show how they fare.
	doubtTime = 10 * time.Second
	// mostScanned bounds the search for successes.
	mostScanned = 2000
)

// A streak is a node's failures of one group's tasks, since it last had a success. It is not stored.
type streak struct {
	group *group
	// demand is that of the latest.
	demand *demand
	count  int
	slots  ranges.Set
	// latest is when the last of them came, and longest how long the slowest took.
	latest  int64
	longest time.Duration
	// successes is how many the group had at the latest failure.
	successes int64
}

func (c *Core) recordFailureStreak(n *node, results []*pb.Result) {
	for _, result := range results {
		switch {
		case result.Next == succeeded:
			if n.streak.count > 0 {
				n.streak = streak{}
			}
		case result.Next != cancelled && !isInterruption(result.Outcome) && !grows(result):
			n.streak.add(c.jobs[result.Job-1].groupOf(result.Slot), result, c.now)
		}
	}
	c.drainIfBroken(n)
}

func (s *streak) add(g *group, failure *pb.Result, now int64) {
	if s.group != g {
		*s = streak{group: g}
	}
	s.slots.Add(ranges.One(failure.Slot))
	s.demand = g.demandOf(failure.Slot)
	s.latest = now
	s.successes = g.tasks[succeeded]
	s.longest = max(s.longest, time.Duration(failure.Duration))
	// A task that fails again says more of itself than of its node.
	if g.job.ledger.peek(failure.Slot).failures == 1 {
		s.count++
		g.failures++
	}
}

// doubtAbout returns nil unless the node has just failed tasks of the group whose turn it is in their job.
func (c *Core) doubtAbout(n *node) *sched.Doubt {
	s := &n.streak
	g := s.group
	if g == nil || c.since(s.latest) > time.Duration(max(1, s.count))*doubtTime {
		return nil
	}
	d := s.demand
	if d.queue.first() != d {
		return nil
	}
	return &sched.Doubt{About: &d.queue.Queue, Allowed: s.allowedTasks(d.ready()).Len(), OthersRunThem: c.othersRun(d)}
}

// othersRun reports whether a node that has not just failed the tasks of the demand's group holds some.
func (c *Core) othersRun(d *demand) bool {
	for _, n := range c.liveNodes {
		if n.streak.group != d.group && c.takesWork(n) && c.suits(n, d.class) && n.holdsTasksOf(d) {
			return true
		}
	}
	return false
}

func (n *node) holdsTasksOf(d *demand) bool {
	isOfClass := func(l *load) bool { return l.class == &d.class.Class || l.class.Main == &d.class.Class }
	if !slices.ContainsFunc(n.loads, isOfClass) {
		return false
	}
	for _, held := range n.held.all {
		if held == d.group {
			return true
		}
	}
	return false
}

// allowedTasks returns up to count of the group's tasks for a node that is in doubt: none that has failed on it and,
// once it is suspect, none until the others have succeeded again.
func (s *streak) allowedTasks(count int) ranges.Set {
	g := s.group
	if s.count >= suspectStreak && g.tasks[succeeded] == s.successes {
		return nil
	}
	fresh := s.demand.runnable.First(count + s.slots.Len())
	fresh.RemoveAll(s.slots)
	return fresh.First(count)
}

func (c *Core) drainIfBroken(n *node) {
	s := &n.streak
	if s.count < suspectStreak || n.isDraining() || n.isGone() {
		return
	}
	if s.chance() > mostChance || c.mayYetSucceed(n) {
		return
	}
	successes, example := s.neighbours(n)
	if successes >= leastSuccesses {
		j := s.group.job
		c.drainFaulty(n, fmt.Sprintf("it failed %s of job %d in a row, and other nodes do not (%s)",
			text.Count(s.count, "task"), j.id, j.reason(example)))
	}
}

// chance is how likely the streak is on a sound node.
func (s *streak) chance() float64 {
	elsewhere := float64(s.group.failures - s.count)
	rate := (elsewhere + 1) / (elsewhere + float64(s.group.tasks[succeeded]) + 2)
	return math.Pow(rate, float64(s.count))
}

// mayYetSucceed is true while a task has run far longer than the failures took: successes may only be slower.
func (c *Core) mayYetSucceed(n *node) bool {
	s := &n.streak
	for task, g := range n.held.all {
		r := g.job.ledger.peek(task.slot)
		if g == s.group && r.phase == phaseRunning && c.since(r.started) > 2*s.longest+time.Second {
			return true
		}
	}
	return false
}

// neighbours counts the tasks that have succeeded elsewhere, and returns one of the node's failures. A stretch of tasks
// may all have bad input, so only those from its first failure to its last count.
func (s *streak) neighbours(n *node) (successes int, failure record) {
	l := &s.group.job.ledger
	first, end := s.slots[0].Start, s.slots[len(s.slots)-1].End
	for slot := first; slot < min(end, first+mostScanned); slot++ {
		switch r := l.peek(slot); {
		case r.phase == phaseSucceeded && r.node != n.id:
			successes++
		case r.phase == phaseFailed && r.node == n.id:
			failure = r
		}
	}
	if earlier := l.earlier[first]; !failure.hasResult() && len(earlier) > 0 {
		failure = earlier[0]
	}
	return successes, failure
}
