package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A cluster's tasks are sized for their nodes. Their class's Need is only the least that they can do with.

// settledTime is how long a task must have run for a worker to take what is left beside it, and not wait for its end.
const settledTime = 10 * time.Second

// IsHead is true of the class of a cluster's head.
func (c *Class) IsHead() bool { return c.Cluster != nil && c.Cluster.IsHead }

// IsElastic is true of workers that split a node's CPUs between them.
func (c *Class) IsElastic() bool {
	return c.Cluster != nil && !c.Cluster.IsHead && c.Cluster.Spec.Worker.GetMilliCpus() == 0
}

// SizedPart is a cluster's task as its node books it.
func SizedPart(need resource.Amount) Part {
	one := []uint32{1}
	return Part{Shape: &gang.Shape{Needs: []resource.Amount{need}, Sizes: one}, Counts: one, Need: need}
}

// HeadShare is what a cluster's head takes of a node that has so much to spare.
func HeadShare(cluster *pb.Cluster, offer, spare resource.Amount) resource.Amount {
	return resource.Amount{
		MilliCPUs: max(0, min(cluster.Head.GetMilliCpus(), offer.MilliCPUs/4, spare.MilliCPUs)),
		MemoryMiB: max(0, min(cluster.Head.GetMemoryMib(), offer.MemoryMiB/2, spare.MemoryMiB)),
	}
}

// SpareForCluster is what neither clusters nor settled tasks hold.
func (n *Node) SpareForCluster(now int64) resource.Amount {
	return n.Offer.Plus(-1, heldByClusters(n.Parts)).Plus(-1, n.usedLongerThan(settledTime, now))
}

func heldByClusters(parts []Part) (held resource.Amount) {
	for _, part := range parts {
		if part.Cluster != 0 {
			held = held.Plus(1, part.Need)
		}
	}
	return held
}

// own returns what a cluster's head holds on the node, and how many workers it has there.
func (r *room) own(cluster *Cluster) (head resource.Amount, workers int) {
	for _, part := range r.parts {
		switch {
		case part.Cluster != cluster.Job:
		case part.IsHead:
			head = part.Need
		default:
			workers++
		}
	}
	return head, workers
}

// sizeFor returns what the class's next task would get on a node, if the clusters there leave it enough.
func (p *pass) sizeFor(c *Class, r *room) (_ Part, isPossible bool) {
	awaitsHead := !c.IsHead() && !c.Cluster.HeadHasBegun
	if awaitsHead || c.Cluster.Avoid[r.ID] || r.Offer.Fits(c.Need) == 0 {
		return Part{}, false
	}
	wanted := c.Cluster.Spec
	head, workers := r.own(c.Cluster)
	open := r.besideClusters().AtLeastZero()
	spare := open.Plus(-1, r.usedLongerThan(settledTime, p.Now)).AtLeastZero()
	if c.IsHead() {
		return SizedPart(HeadShare(wanted, r.Offer, spare)), true
	}
	need := c.Need
	var memory int64
	switch shares := int64(wanted.PerNode) - int64(workers); {
	case !c.IsElastic():
		shareOfCPUs := float64(r.Offer.MemoryMiB-head.MemoryMiB) * float64(need.MilliCPUs) / float64(r.Offer.MilliCPUs)
		memory = min(spare.MemoryMiB, int64(shareOfCPUs))
	case shares > 0:
		need.MilliCPUs = max(need.MilliCPUs, spare.MilliCPUs/shares, min(units.Milli, open.MilliCPUs/shares))
		memory = spare.MemoryMiB / shares
	default:
		return Part{}, false
	}
	if wanted.Worker.GetMemoryMib() == 0 {
		need.MemoryMiB = max(need.MemoryMiB, memory)
	}
	return SizedPart(need), open.Fits(need) > 0
}

// placeCluster deals workers out over the nodes.
func (p *pass) placeCluster(q *Queue) {
	rooms := slices.DeleteFunc(slices.Clone(p.rooms), func(r *room) bool {
		return !p.see(r.Node).takesWork || !p.isFor(q.Class, r)
	})
	p.sortForCluster(q.Class, rooms)
	for p.dealRound(q, rooms) {
	}
}

// dealRound gives one task to each node that has room for it.
func (p *pass) dealRound(q *Queue, rooms []*room) (placedAny bool) {
	c := q.Class
	for _, r := range rooms {
		if q.available() <= 0 {
			return false
		}
		part, isPossible := p.sizeFor(c, r)
		if !isPossible {
			continue
		}
		if _, fits := part.Shape.Take(p.openToGang(q, r), part.Counts); !fits {
			continue
		}
		place := Place{Node: r.Node, Counts: c.Gang.Sizes, Need: part.Need.Proto()}
		p.actions = append(p.actions, AssignGang{Queue: q, Places: []Place{place}})
		part.Cluster, part.IsHead = c.Cluster.Job, c.Cluster.IsHead
		r.parts = append(r.parts, part)
		r.book(part.Shape, part.Counts)
		p.fulfil(c, r)
		p.take(q, 1, part.Need)
		placedAny = true
	}
	return placedAny
}

// sortForCluster puts a head where it will last longest, and workers where their cluster has the fewest.
func (p *pass) sortForCluster(c *Class, rooms []*room) {
	// Nodes whose ends are closer together than this count as equal.
	const timeStep = 10 * time.Minute
	key := func(r *room) int64 {
		if c.IsHead() {
			return -int64(r.TimeLeft(p.Now) / timeStep)
		}
		_, workers := r.own(c.Cluster)
		return int64(workers)
	}
	slices.SortStableFunc(rooms, func(a, b *room) int {
		return cmp.Or(cmp.Compare(key(a), key(b)), cmp.Compare(a.wealth.hasGPUs, b.wealth.hasGPUs), moreFreeFirst(a, b))
	})
}
