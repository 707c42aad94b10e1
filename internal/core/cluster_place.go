package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A cluster's tasks are sized for their nodes. Their templates hold only the least that they can do with.

// settledTime is how long a task must have run for a worker to take what is left beside it, and not wait for its end.
const settledTime = 10 * time.Second

func (class *class) isHead() bool {
	return class.cluster != nil && class.cluster.job != nil && class == class.cluster.head().class
}

// elastic workers split a node's CPUs between them.
func (class *class) elastic() bool {
	return class.cluster != nil && !class.isHead() && class.cluster.spec.Worker.GetMilliCpus() == 0
}

// capacity is how many of the class's tasks an empty node holds.
func (class *class) capacity(offer resource.Amount) int {
	if class.elastic() {
		return min(offer.Capacity(class.need), int(class.cluster.spec.PerNode))
	}
	return offer.Capacity(class.need)
}

// tenancy is what clusters hold on a node: all together, and this one's head and number of workers.
func (n *node) tenancy(cl *cluster) (all, head resource.Amount, workers int) {
	for _, p := range n.parts {
		switch owner := p.gang.group.job.cluster; {
		case owner == nil:
			continue
		case owner == cl && p.gang.slot == 0:
			head = p.need
		case owner == cl:
			workers++
		}
		all = all.Plus(1, p.need)
	}
	return all, head, workers
}

func (cl *cluster) headShare(offer, spare resource.Amount) resource.Amount {
	return resource.Amount{
		MilliCPUs: max(0, min(cl.spec.Head.GetMilliCpus(), offer.MilliCPUs/4, spare.MilliCPUs)),
		MemoryMiB: max(0, min(cl.spec.Head.GetMemoryMib(), offer.MemoryMiB/2, spare.MemoryMiB)),
	}
}

// grant returns what the class's next task would get on the node, if the clusters there leave it enough.
func (c *Core) grant(class *class, n *node) (resource.Amount, bool) {
	wanted := class.cluster.spec
	clusters, head, siblings := n.tenancy(class.cluster)
	open := n.offer.Plus(-1, clusters).Max(resource.Amount{})
	spare := open.Plus(-1, c.usedLongerThan(n, settledTime, false)).Max(resource.Amount{})
	if class.isHead() {
		return class.cluster.headShare(n.offer, spare), true
	}
	grant := class.need
	var memory int64
	if shares := int64(wanted.PerNode) - int64(siblings); !class.elastic() {
		memory = min(spare.MemoryMiB, int64(float64(n.offer.MemoryMiB-head.MemoryMiB)*float64(grant.MilliCPUs)/float64(n.offer.MilliCPUs)))
	} else if shares > 0 {
		grant.MilliCPUs = max(grant.MilliCPUs, spare.MilliCPUs/shares, min(units.Milli, open.MilliCPUs/shares))
		memory = spare.MemoryMiB / shares
	} else {
		return grant, false
	}
	if wanted.Worker.GetMemoryMib() == 0 {
		grant.MemoryMiB = max(grant.MemoryMiB, memory)
	}
	return grant, open.Fits(grant) > 0
}

func sized(need resource.Amount) *gang.Shape {
	return &gang.Shape{Needs: []resource.Amount{need}, Sizes: []uint32{1}}
}

// placeCluster deals workers out over the nodes, and holds room for those that must wait for other tasks.
func (c *Core) placeCluster(class *class, all []*node, reserved map[*node]bool) {
	if !class.isHead() && class.cluster.notice == nil {
		return
	}
	_, bad := class.cluster.givenUp()
	nodes := slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return !c.suits(n, class) || bad[n.id] })
	c.sortForCluster(class, nodes)
	for placed := true; placed; {
		placed = false
		for _, n := range nodes {
			g := class.head()
			if g == nil {
				return
			}
			need, possible := c.grant(class, n)
			if left, fits := sized(need).Take(n.now(), []uint32{1}); possible && fits {
				c.assignGang(g, []place{{node: n, counts: class.gang.Sizes, need: need.Proto()}})
				n.free, n.freeGPUs, placed = left.Free, left.GPUs, true
			}
		}
	}
	waiting := class.backlog(len(nodes))
	for _, n := range nodes {
		if need, possible := c.grant(class, n); possible && waiting > 0 {
			n.book(sized(need), []uint32{1})
			reserved[n], waiting = true, waiting-1
			c.recallQueued(n, class.priority)
		}
	}
}

// sortForCluster puts a head where it will last longest, and workers where their cluster has the fewest.
func (c *Core) sortForCluster(class *class, nodes []*node) {
	key := map[*node]int64{}
	for _, n := range nodes {
		_, _, siblings := n.tenancy(class.cluster)
		if key[n] = int64(siblings); class.isHead() {
			key[n] = -int64(c.timeLeft(n) / (10 * time.Minute))
		}
	}
	slices.SortStableFunc(nodes, func(a, b *node) int {
		return cmp.Or(cmp.Compare(key[a], key[b]), cmp.Compare(b.free.MilliCPUs, a.free.MilliCPUs))
	})
}

func (c *Core) usableNodes(class *class, also func(*node) bool) (count int) {
	for _, n := range c.liveNodes {
		if c.controls(n.pilot) && !n.draining() && c.suits(n, class) && also(n) {
			count++
		}
	}
	return count
}

func (c *Core) idleNodesFor(cl *cluster) int {
	_, bad := cl.givenUp()
	return c.usableNodes(cl.workers().class, func(n *node) bool { return c.takesWork(n) && !n.working() && !bad[n.id] })
}

// defaultWorkers is one for each node that has room, or else for each node of one pilot.
func (c *Core) defaultWorkers(class *class) int {
	roomy := c.usableNodes(class, func(n *node) bool {
		clusters, _, _ := n.tenancy(class.cluster)
		return n.offer.Plus(-1, clusters).Plus(-1, c.usedLongerThan(n, settledTime, false)).Fits(class.need) > 0
	})
	if pools := c.poolsFor(class); roomy == 0 && len(pools) > 0 {
		return int(pools[0].spec.Nodes)
	}
	return max(1, roomy)
}

// workerCapacity is how many workers the nodes and pools could hold, if they ran nothing but clusters.
func (c *Core) workerCapacity(class *class) (workers int) {
	cl, present := class.cluster, map[*pool]int{}
	headless := cl.job == nil || cl.head().held == 0
	c.usableNodes(class, func(n *node) bool {
		var from *pool
		if n.pilot != nil {
			from = n.pilot.pool
		}
		open := n.offer
		for _, p := range n.parts {
			if owner := p.gang.group.job.cluster; owner != nil && (owner != cl || p.gang.slot == 0) {
				open = open.Plus(-1, p.need)
			}
		}
		if headless {
			open, headless = open.Plus(-1, cl.headShare(n.offer, open)), false
		}
		present[from], workers = present[from]+class.capacity(n.offer), workers+class.capacity(open)
		return true
	})
	for _, pool := range c.poolsFor(class) {
		workers += max(0, int(pool.spec.MaxPilots*pool.spec.Nodes)*min(class.capacity(pool.shape.offer), 1<<20)-present[pool])
	}
	return workers
}

func (c *Core) tooFewWorkers(class *class, wanted int) string {
	capacity := c.workerCapacity(class)
	other := slices.IndexFunc(c.clusters, func(cl *cluster) bool { return cl != class.cluster && cl.workers().held > 0 })
	switch {
	case capacity >= wanted || c.expectsNodes(class):
		return ""
	case other >= 0:
		return fmt.Sprintf("beside the cluster %s, the nodes and pools can hold %d of %s: stop that one, add nodes, or start both with --cpus",
			c.clusters[other].job.spec.Name, capacity, text.Count(wanted, "worker"))
	case class.elastic():
		return fmt.Sprintf("the nodes and pools can hold %d of %s, as each takes its share of a whole node and at least %s of memory: "+
			"add nodes, or start the cluster with --cpus", capacity, text.Count(wanted, "worker"), units.FormatSize(class.need.MemoryMiB))
	}
	return fmt.Sprintf("the nodes and pools can hold %d of %s with %s each: add nodes, or ask for less",
		capacity, text.Count(wanted, "worker"), class.need)
}

// openAddress chooses where a gang on one host is to be reached, by peers that may not have joined yet.
func (c *Core) openAddress(placed *placedGang) string {
	if c.settings.Loopback {
		return gang.Loopback
	}
	proven := map[string]bool{}
	for _, n := range c.liveNodes {
		proven[n.via] = true
	}
	var peer string
	if cl := placed.group.job.cluster; cl != nil {
		peer = cl.address
	}
	return gang.OpenAddress(placed.parts[0].endpoint, peer, proven)
}

// location is what a cluster's task is told, or nil for any other.
func (p *placedGang) location() *pb.ClusterLocation {
	if cl := p.group.job.cluster; cl != nil {
		return &pb.ClusterLocation{Cluster: cl.spec, Head: cl.notice}
	}
	return nil
}
