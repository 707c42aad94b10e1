package core

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// schedule places tasks, one priority at a time, highest first. Within a priority older jobs go first, but a
// smaller task may use room that an older one cannot. Room is held for a task that waits only against lower priorities,
// and for one gang in each priority against all that come after it.
func (c *Core) schedule() {
	if len(c.changed) == 0 && !c.lookAtAll || c.hold != "" {
		return
	}
	classes := c.classesInOrder()
	several := len(classes) > 0 && classes[0].priority != classes[len(classes)-1].priority
	// Held room is found anew each time, and stays on the same nodes only if all are compared.
	nodes := c.candidates(several || slices.ContainsFunc(classes, func(class *class) bool { return class.gang != nil }))
	reserved, roomy, least := map[*node]bool{}, slices.Clone(nodes), leastNeed(classes)
	for len(classes) > 0 {
		band := classes
		if lower := slices.IndexFunc(classes, func(other *class) bool { return other.priority < band[0].priority }); lower > 0 {
			band = classes[:lower]
		}
		classes = classes[len(band):]
		gangWaits := false
		for _, class := range band {
			switch {
			case class.cluster != nil:
				c.placeCluster(class, nodes, reserved)
			case class.gang != nil:
				gangWaits = c.placeGangs(class, nodes, reserved, !gangWaits) || gangWaits
			default:
				roomy = c.fillRoom(class, roomy, least)
				c.recallForIdle(class, roomy)
			}
		}
		band = slices.DeleteFunc(band, func(class *class) bool { return class.gang != nil })
		c.queueAhead(band, nodes, reserved)
		if len(classes) > 0 {
			for _, class := range band {
				c.holdRoom(class, nodes, reserved)
			}
		}
	}
}

func (c *Core) classesInOrder() []*class {
	c.active = slices.DeleteFunc(c.active, func(class *class) bool {
		class.active = class.head() != nil || class.queued > 0
		if !class.active {
			class.reservation = reservation{}
		}
		return !class.active
	})
	rank := seniority(c.active)
	slices.SortStableFunc(c.active, func(a, b *class) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(rank(a), rank(b)))
	})
	return slices.Clone(c.active)
}

func (c *Core) candidates(all bool) []*node {
	pool := c.changed
	if all || c.lookAtAll {
		pool = c.liveNodes
	}
	var nodes []*node
	for _, n := range pool {
		if c.takesWork(n) {
			n.plan()
			nodes = append(nodes, n)
		}
	}
	for _, n := range c.changed {
		n.changed = false
	}
	c.changed, c.lookAtAll = c.changed[:0], false
	return nodes
}

// plan works out which of the node's queued tasks its agent can start, and what is free after that.
func (n *node) plan() {
	n.free, n.freeGPUs = n.offer, append(n.freeGPUs[:0], n.reportedGPUs...)
	for _, s := range n.shares {
		n.free, s.starting = n.free.Plus(-s.stillRunning(), s.class.need), 0
	}
	for _, p := range n.parts {
		if p.endpoint == nil {
			n.book(p.shape())
		} else {
			n.free = n.free.Plus(-1, p.need)
		}
	}
	for _, s := range n.shares {
		n.expectStart(s, min(s.stillQueued(), n.room(s.class)))
	}
	for _, s := range n.shares {
		n.keepPlace(s)
	}
}

// keepPlace holds room for a task that is queued behind other classes, since it counts on what is free now too.
func (n *node) keepPlace(s *share) {
	if s.busy() == 0 && s.ahead() > 0 {
		n.free = n.free.Plus(-1, s.class.need)
	}
}

// room is how many more tasks of the class the node could start at once.
func (n *node) room(class *class) int {
	return min(n.free.Fits(class.need), n.freeGPUs.Fits(class.milliGPUs))
}

func (n *node) expectStart(s *share, count int) {
	s.starting, n.free = s.starting+count, n.free.Plus(-count, s.class.need)
	for i := 0; i < count && s.class.milliGPUs > 0; i++ {
		n.freeGPUs.Take(s.class.milliGPUs)
	}
}

// busy and ahead accept a nil share.
func (s *share) busy() int {
	if s == nil {
		return 0
	}
	return s.stillRunning() + s.starting
}

func (s *share) ahead() int {
	if s == nil {
		return 0
	}
	return s.stillQueued() - s.starting
}

func (c *Core) timeLeft(n *node) time.Duration {
	if n.ends == 0 {
		return math.MaxInt64
	}
	return time.Duration(n.ends - c.now)
}

// admits reports whether the class may use the node, whatever its needs.
func (c *Core) admits(n *node, class *class) bool {
	return (class.pool == "" || class.pool == n.poolName()) && c.timeLeft(n) > class.leastTime(n.life()) && c.meets(n, class)
}

// suits reports whether the node could run the class's tasks if it were empty.
func (c *Core) suits(n *node, class *class) bool {
	return c.admits(n, class) && n.offer.Fits(class.need) > 0
}

// fillRoom packs nodes in order, which leaves whole nodes for large tasks and lets pools give pilots back. It drops those
// that it finds too full for any class, so that a pass does not cost classes times nodes.
func (c *Core) fillRoom(class *class, nodes []*node, least resource.Amount) (roomy []*node) {
	kept, seen := 0, 0
	for ; seen < len(nodes) && class.head() != nil; seen++ {
		n := nodes[seen]
		if room := n.room(class); room > 0 && c.suits(n, class) {
			if placed := c.place(class, n, room, false); placed > 0 {
				n.expectStart(n.shareOf(class), placed)
			}
		}
		if n.free.Fits(least) > 0 {
			nodes[kept], kept = n, kept+1
		}
	}
	copy(nodes[seen-kept:], nodes[:kept])
	return nodes[seen-kept:]
}

// leastNeed is what each of the classes needs at least, gangs aside.
func leastNeed(classes []*class) resource.Amount {
	least := resource.Amount{MilliCPUs: math.MaxInt32, MilliGPUs: math.MaxInt32, MemoryMiB: math.MaxInt32}
	for _, class := range classes {
		if class.gang == nil {
			least.MilliCPUs, least.MilliGPUs = min(least.MilliCPUs, class.milliCPUs), min(least.MilliGPUs, class.milliGPUs)
			least.MemoryMiB = min(least.MemoryMiB, class.memoryMiB)
		}
	}
	return least
}

// holdRoom keeps lower priorities from taking what the class's waiting tasks need, on the nodes nearest to having it.
func (c *Core) holdRoom(class *class, nodes []*node, reserved map[*node]bool) {
	if class.head() == nil {
		return
	}
	var useful []*node
	for _, n := range nodes {
		if c.suits(n, class) && n.shareOf(class).busy() < n.offer.Capacity(class.need) {
			useful = append(useful, n)
		}
	}
	slices.SortStableFunc(useful, func(a, b *node) int {
		return cmp.Compare(min(b.free.MilliCPUs, class.milliCPUs), min(a.free.MilliCPUs, class.milliCPUs))
	})
	for _, n := range useful[:class.backlog(len(useful))] {
		n.free, reserved[n] = n.free.Plus(-1, class.need), true
		c.recallQueued(n, class.priority-1)
	}
}
