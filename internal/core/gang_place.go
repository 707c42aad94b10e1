package core

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A gang is assigned only when all its room is free, so it never holds some while it waits for the rest, and no two
// can deadlock. Until then a reservation keeps other tasks from the room that it is waiting for.

// firstTimeout is how long a reservation stands before it is made anew. It doubles each time, so in the end one
// outlasts the tasks that it waits for.
const firstTimeout = time.Second

// ages are the steps by which a reservation prefers to wait for young tasks, which are the likeliest to end soon.
var ages = []time.Duration{time.Second, 10 * time.Second, 100 * time.Second, 1000 * time.Second, 10_000 * time.Second}

type place struct {
	node   *node
	counts []uint32
	// need is as in pb.Part.
	need *pb.Resources
}

type reservation struct {
	places  []place
	until   int64
	timeout time.Duration
}

func (n *node) now() gang.Room { return gang.Room{Free: n.free, GPUs: n.freeGPUs} }

func (n *node) book(shape *gang.Shape, counts []uint32) {
	left, _ := shape.Take(n.now(), counts)
	n.free, n.freeGPUs = left.Free, left.GPUs
}

func rooms(nodes []*node, of func(*node) gang.Room) []gang.Room {
	list := make([]gang.Room, len(nodes))
	for i, n := range nodes {
		list[i] = of(n)
	}
	return list
}

// plan keeps the nodes of one host next to each other, as mpiexec numbers their ranks that way.
func plan(shape *gang.Shape, nodes []*node, views ...[]gang.Room) (places []place) {
	firstOfHost := map[string]int{}
	for i, part := range shape.Plan(views...) {
		n := nodes[part.Room]
		if _, seen := firstOfHost[n.info.GetHost()]; !seen {
			firstOfHost[n.info.GetHost()] = i
		}
		places = append(places, place{node: n, counts: part.Counts})
	}
	slices.SortStableFunc(places, func(a, b place) int {
		return cmp.Compare(firstOfHost[a.node.info.GetHost()], firstOfHost[b.node.info.GetHost()])
	})
	return places
}

// planNearby prefers the nodes of one pilot, and then those of one pool, which are likelier to share a fast network.
func planNearby(shape *gang.Shape, nodes []*node) []place {
	anywhere := plan(shape, nodes, rooms(nodes, (*node).now))
	if len(anywhere) <= 1 {
		return anywhere
	}
	for _, family := range []func(*node) any{func(n *node) any { return n.pilot }, func(n *node) any { return n.poolName() }} {
		kin := map[any][]*node{}
		for _, n := range nodes {
			kin[family(n)] = append(kin[family(n)], n)
		}
		for _, n := range nodes {
			if some := kin[family(n)]; some[0] == n {
				if places := plan(shape, some, rooms(some, (*node).now)); places != nil {
					return places
				}
			}
		}
	}
	return anywhere
}

// placeGangs assigns as many of the class's gangs as there is room for. If one is left and mayReserve is set, it
// holds room for that one, and reports that it has.
func (c *Core) placeGangs(class *class, all []*node, reserved map[*node]bool, mayReserve bool) bool {
	nodes := slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return !c.admits(n, class) })
	for g := class.head(); g != nil; g = class.head() {
		places := class.reservation.places
		if !c.stands(class, places) || slices.ContainsFunc(places, func(p place) bool {
			_, fits := class.gang.Take(p.node.now(), p.counts)
			return !fits
		}) {
			places = planNearby(class.gang, nodes)
		}
		if places == nil {
			return c.reserve(class, nodes, reserved, mayReserve)
		}
		c.assignGang(g, places)
		for _, p := range places {
			p.node.book(class.gang, p.counts)
		}
		class.reservation = reservation{}
	}
	return false
}

func (c *Core) stands(class *class, places []place) bool {
	return places != nil && !slices.ContainsFunc(places, func(p place) bool { return !c.takesWork(p.node) || !c.admits(p.node, class) })
}

func (c *Core) reserve(class *class, nodes []*node, reserved map[*node]bool, allowed bool) bool {
	r := &class.reservation
	if !allowed {
		*r = reservation{}
		return false
	}
	if !c.stands(class, r.places) || c.now >= r.until {
		if r.places = c.planAhead(class.gang, nodes); r.places == nil {
			return false
		}
		if c.now >= r.until {
			r.timeout = max(firstTimeout, 2*r.timeout)
			r.until = c.now + int64(r.timeout)
		}
	}
	for _, p := range r.places {
		p.node.book(class.gang, p.counts)
		reserved[p.node] = true
		c.recallQueued(p.node, class.priority)
	}
	return true
}

// planAhead finds the room that is likely to be free soonest, or returns nil if the nodes could never hold the gang.
func (c *Core) planAhead(shape *gang.Shape, nodes []*node) []place {
	empty := func(n *node) gang.Room { return gang.Empty(n.offer) }
	fallback := plan(shape, nodes, rooms(nodes, empty))
	if fallback == nil {
		return nil
	}
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(b.free.MilliCPUs, a.free.MilliCPUs) })
	views := [][]gang.Room{rooms(nodes, (*node).now)}
	for _, age := range ages {
		views = append(views, rooms(nodes, func(n *node) gang.Room { return gang.Empty(n.offer.Plus(-1, c.usedLongerThan(n, age, true))) }))
	}
	if places := plan(shape, nodes, append(views, rooms(nodes, empty))...); places != nil {
		return places
	}
	return fallback
}

func (c *Core) usedLongerThan(n *node, age time.Duration, withClusters bool) (used resource.Amount) {
	old := func(r record) bool { return r.is(running) && c.since(r.started) > age }
	for task, g := range n.held {
		if old(g.job.ledger.peek(task.slot)) {
			used = used.Plus(1, g.class.need)
		}
	}
	for _, p := range n.parts {
		// A cluster stays, however young it is.
		if inCluster := p.gang.group.job.cluster != nil; inCluster && withClusters || !inCluster && old(*p.gang.record()) {
			used = used.Plus(1, p.need)
		}
	}
	return used
}

// seniority orders the classes of one priority: the oldest job first, except that a gang whose job has none on its
// nodes goes before other tasks, or it would wait out every older array. It does not pass older gangs.
func seniority(classes []*class) func(*class) int64 {
	urgent := uint32(0)
	for _, class := range classes {
		if class.gang != nil && len(class.line) > 0 && (len(class.line[0].job.gangs) == 0 || class.cluster != nil) {
			urgent = max(urgent, class.line[0].job.id)
		}
	}
	return func(class *class) int64 {
		switch {
		case len(class.line) == 0:
			return 0
		case class.gang != nil && class.line[0].job.id <= urgent:
			return math.MinInt64 + int64(class.line[0].job.id)
		}
		return int64(class.line[0].job.id)
	}
}
