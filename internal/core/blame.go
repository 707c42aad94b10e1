package core

import (
	"fmt"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A broken node fails tasks fastest, and so would be given the most. While a node fails what others have not, it is
// kept from its own failures and then slowed down. It is drained only on evidence that the tasks are not at fault.

const (
	// A node is slowed down after so many failures in a row, and blamed no sooner.
	suspectStreak = 8
	// witnesses is how many tasks among its failures must have succeeded elsewhere.
	witnesses = 3
	// chance is how likely its streak may be, at the rate at which tasks fail on other nodes.
	chance = 1e-6
	// doubtTime, for each failure, is how long a node waits for the others to show how they fare.
	doubtTime = 10 * time.Second
	// mostScanned bounds the search for witnesses.
	mostScanned = 2000
)

// A streak is a node's failures of one group's tasks, since it last had a success. It is not stored.
type streak struct {
	group   *group
	count   int
	slots   ranges.Set
	latest  int64
	longest time.Duration
	// successes is how many the group had at the latest failure.
	successes int64
}

func (c *Core) noteFortune(n *node, results []*pb.Result) {
	for _, result := range results {
		g := c.jobs[result.Job-1].groupOf(result.Slot)
		switch s := &n.streak; {
		case result.Next == succeeded:
			if s.count > 0 {
				*s = streak{}
			}
		case interrupted(result.Outcome) || result.Next == cancelled:
		default:
			if s.group != g {
				*s = streak{group: g}
			}
			s.slots.Add(ranges.One(result.Slot))
			s.latest, s.successes, s.longest = c.now, g.tasks[succeeded], max(s.longest, time.Duration(result.Duration))
			// A task that fails again says more of itself than of its node.
			if g.job.ledger.peek(result.Slot).failures == 1 {
				s.count, g.failures = s.count+1, g.failures+1
			}
		}
	}
	c.judgeNode(n)
}

// inDoubt reports whether the node has just failed the group's tasks, while another that has not is at them too.
func (c *Core) inDoubt(n *node, g *group) bool {
	s := &n.streak
	if s.group != g || c.since(s.latest) > time.Duration(max(1, s.count))*doubtTime {
		return false
	}
	for _, other := range c.liveNodes {
		if other.streak.group != g && c.takesWork(other) && c.suits(other, g.class) && (other.room(g.class) > 0 || other.runs(g)) {
			return true
		}
	}
	return false
}

func (n *node) runs(g *group) bool {
	if n.shareOf(g.class) != nil {
		for _, held := range n.held {
			if held == g {
				return true
			}
		}
	}
	return false
}

// allowance returns up to count of the group's tasks for a node that is in doubt: none that has failed on it and,
// once it is suspect, none until the others have succeeded again.
func (s *streak) allowance(count int) ranges.Set {
	g := s.group
	if s.count >= suspectStreak && g.tasks[succeeded] == s.successes {
		return nil
	}
	fresh := g.unplaced.First(count + s.slots.Len())
	for _, span := range s.slots {
		fresh.Remove(span)
	}
	return fresh.First(count)
}

func (c *Core) judgeNode(n *node) {
	s := &n.streak
	if s.count < suspectStreak || n.draining() || n.gone != "" {
		return
	}
	g, j := s.group, s.group.job
	elsewhere := float64(g.failures - s.count)
	if rate := (elsewhere + 1) / (elsewhere + float64(g.tasks[succeeded]) + 2); math.Pow(rate, float64(s.count)) > chance {
		return
	}
	// Its successes may only be slower than its failures.
	for task, held := range n.held {
		if r := j.ledger.peek(task.slot); held == g && r.is(running) && c.since(r.started) > 2*s.longest+time.Second {
			return
		}
	}
	// Neighbouring tasks may all have bad input, so only those from its first failure to its last count.
	found, last := 0, record{}
	first, end := s.slots[0].Start, s.slots[len(s.slots)-1].End
	for slot := first; slot < min(end, first+mostScanned); slot++ {
		if r := j.ledger.peek(slot); r.is(succeeded) && r.node != n.id {
			found++
		} else if r.is(failed) && r.node == n.id {
			last = r
		}
	}
	if earlier := j.ledger.earlier[first]; last.outcome == 0 && len(earlier) > 0 {
		last = earlier[0]
	}
	if found >= witnesses {
		c.drainFaulty(n, fmt.Sprintf("it failed %s of job %d in a row, and other nodes do not (%s)", text.Count(s.count, "task"), j.id, j.reason(last)))
	}
}
