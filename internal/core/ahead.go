package core

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// While a node's tasks are short, it is given more than it has room for, so that a freed core never waits for the
// server. What it has not started can be recalled.

const (
	// A node's queue lasts this many round trips.
	queueRoundTrips = 4
	// Tasks that take this many round trips lose at most 1% by waiting for the server, and are not queued ahead.
	longTaskRoundTrips = 100
	maxAhead           = 4096
	// More than this, over all nodes, would only take memory: it is what the server can place in a few seconds.
	maxAheadInAll = 2 << 20
	// Only so many classes are tried for the queue of a node that does not run them yet.
	oldestClasses = 16
	// recallPause gives agents time to answer before the same tasks are asked for again.
	recallPause = 50 * time.Millisecond
)

// pace is how long a node's tasks have been taking.
type pace struct {
	job     *job
	mean    time.Duration
	samples int
	updated int64
}

func (p *pace) add(j *job, duration time.Duration, now int64) {
	if p.job == nil || p.job != j && p.job.finished != 0 {
		*p = pace{}
	}
	p.job, p.samples, p.updated = j, p.samples+1, now
	p.mean += (duration - p.mean) / time.Duration(min(p.samples, 16))
}

// depth is how many tasks to queue behind so many that run. It grows with the evidence.
func (c *Core) depth(n *node, busy int) int {
	p, long := n.pace, longTaskRoundTrips*c.roundTrip
	if p.job == nil || p.job.finished != 0 || p.mean >= long || c.since(p.updated) >= long {
		return 0
	}
	each := int(queueRoundTrips*c.roundTrip/max(p.mean, time.Microsecond)) + 1
	return min(busy*each, busy+8*p.samples, maxAhead, maxAheadInAll/len(c.liveNodes))
}

// vacancies is how many tasks on the node would, by ending, each make room for one of the class.
func (n *node) vacancies(class *class) int {
	total := 0
	for _, s := range n.shares {
		if s.class.priority <= class.priority || s.class == class {
			if s.busy() > 0 && n.free.Plus(1, s.class.need).Fits(class.need) > 0 {
				total += s.busy()
			}
		}
	}
	return total
}

func (c *Core) queueAhead(band []*class, nodes []*node, reserved map[*node]bool) {
	line := slices.DeleteFunc(slices.Clone(band), func(class *class) bool { return class.head() == nil })
	for _, n := range nodes {
		for len(line) > 0 && line[0].head() == nil {
			line = line[1:]
		}
		if reserved[n] || c.depth(n, 1) == 0 {
			continue
		}
		for _, class := range line[:min(len(line), oldestClasses)] {
			if c.topUp(n, class) {
				break
			}
		}
		// Once an older class has filled the queue, a younger one only keeps up the places that it has.
		for i := 0; len(line) > 0 && i < len(n.shares); i++ {
			if s := n.shares[i]; s.busy() > 0 && s.class.priority == line[0].priority && s.class.gang == nil {
				c.topUp(n, s.class)
			}
		}
	}
}

// topUp reports whether the class has filled the node's queue.
func (c *Core) topUp(n *node, class *class) bool {
	if class.atMostOnce || class.head() == nil || !c.suits(n, class) {
		return false
	}
	depth, had := c.depth(n, n.vacancies(class)), n.shareOf(class).ahead()
	if c.place(class, n, depth-had, true); had == 0 {
		n.keepPlace(n.shareOf(class))
	}
	return depth > 0 && class.head() != nil
}

// recallForIdle asks for tasks that wait on busy nodes while others have room for them, and holds that room.
func (c *Core) recallForIdle(class *class, nodes []*node) {
	if class.queued == 0 || class.head() != nil {
		return
	}
	var roomy []*node
	for _, n := range nodes {
		if n.room(class) > 0 && c.suits(n, class) {
			roomy = append(roomy, n)
		}
	}
	if len(roomy) == 0 {
		return
	}
	asking := c.mayRecall(class)
	for _, busy := range c.liveNodes {
		ahead := busy.shareOf(class).ahead()
		if ahead <= 0 || !busy.reconciled {
			continue
		}
		taken := 0
		for ; len(roomy) > 0 && taken < ahead; roomy = roomy[1:] {
			room := min(roomy[0].room(class), ahead-taken)
			roomy[0].free, taken = roomy[0].free.Plus(-room, class.need), taken+room
		}
		if asking {
			c.recall(busy, class, max(taken, ahead/2))
		}
		if len(roomy) == 0 {
			return
		}
	}
}

// recallQueued asks for all that waits on the node, up to a priority.
func (c *Core) recallQueued(n *node, priority int32) {
	for _, s := range n.shares {
		if s.class.priority <= priority && s.ahead() > 0 && c.mayRecall(s.class) {
			c.recall(n, s.class, s.ahead())
		}
	}
}

func (c *Core) mayRecall(class *class) bool {
	return class.recalledAt == c.now || c.since(class.recalledAt).Abs() >= recallPause
}

// recall asks for the last of the node's queued tasks, which are the least likely to have started meanwhile.
func (c *Core) recall(n *node, class *class, count int) {
	queued := n.heldInOrder(func(task taskKey, g *group) bool { return g.class == class && g.job.stateOf(task.slot) == waiting })
	for _, slots := range asSet(queued[max(0, len(queued)-count):]).List() {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Recall{Recall: slots}})
	}
	class.recalledAt = c.now
}
