package core

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// mostWorkersPerNode stands for the capacity of a node whose size is not known yet.
const mostWorkersPerNode = 1 << 20

// sizeCluster settles how many workers a new cluster has, how many share a node, and how many it waits for.
func (c *Core) sizeCluster(workers *class, indices *pb.IndexRange) {
	wanted := workers.Cluster.Spec
	wanted.PerNode = 1
	if wanted.Everywhere {
		indices.Last = int64(c.defaultWorkers(workers)) - 1
	}
	size := int(indices.Last + 1)
	if nodes := c.workerCapacity(workers); nodes > 0 && workers.IsElastic() {
		wanted.PerNode = uint32((size + nodes - 1) / nodes)
	}
	wanted.MinWorkers = min(cmp.Or(wanted.MinWorkers, uint32(size)), uint32(size))
}

func (c *Core) usableNodes(class *class) (nodes []*node) {
	for _, n := range c.liveNodes {
		if c.isOpen(n) && c.suits(n, class) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// defaultWorkers is one for each node that has room, or else for each node of one pilot.
func (c *Core) defaultWorkers(workers *class) (count int) {
	for _, n := range c.usableNodes(workers) {
		n.refreshSnapshot()
		if n.snapshot.SpareForCluster(c.now).Fits(workers.Need) > 0 {
			count++
		}
	}
	if pools := c.poolsFor(workers); count == 0 && len(pools) > 0 {
		return int(pools[0].Spec.Nodes)
	}
	return max(1, count)
}

// workerCapacity is how many workers the nodes and pools could hold, if they ran nothing but clusters.
func (c *Core) workerCapacity(workers *class) (capacity int) {
	headNeedsRoom := workers.cluster == nil || workers.cluster.head().held == 0
	inJoinedNodes := map[*pool]int{}
	for _, n := range c.usableNodes(workers) {
		room := n.roomForWorkers(workers)
		if headNeedsRoom {
			room = room.Plus(-1, sched.HeadShare(workers.Cluster.Spec, n.offer, room))
			headNeedsRoom = false
		}
		capacity += workers.Capacity(room)
		inJoinedNodes[n.pool()] += workers.Capacity(n.offer)
	}
	for _, pool := range c.poolsFor(workers) {
		perNode := min(workers.Capacity(pool.Shape.Offer), mostWorkersPerNode)
		capacity += max(0, pool.mostNodes()*perNode-inJoinedNodes[pool])
	}
	return capacity
}

// roomForWorkers is what heads and the workers of other clusters leave.
func (n *node) roomForWorkers(workers *class) resource.Amount {
	room := n.offer
	for _, p := range n.parts {
		if p.gang.cluster() != nil && p.gang.demand.class != workers {
			room = room.Plus(-1, p.need)
		}
	}
	return room
}

// checkWorkersFit says why so many workers can never run at once.
func (c *Core) checkWorkersFit(workers *class, wanted int) error {
	capacity := c.workerCapacity(workers)
	if capacity >= wanted || c.expectsNodes(workers) {
		return nil
	}
	shortage := fmt.Sprintf("the nodes and pools can hold %d of %s", capacity, text.Count(wanted, "worker"))
	for _, other := range c.clusters {
		if other != workers.cluster && other.workers().held > 0 {
			return fmt.Errorf("beside the cluster %s, %s: stop that one, add nodes, or start both with --cpus",
				other.job.spec.Name, shortage)
		}
	}
	if workers.IsElastic() {
		return fmt.Errorf("%s, as each takes its share of a whole node and at least %s of memory: "+
			"add nodes, or start the cluster with --cpus", shortage, units.FormatSize(workers.Need.MemoryMiB))
	}
	return fmt.Errorf("%s with %s each: add nodes, or ask for less", shortage, workers.Need)
}

func (c *Core) growOntoIdleNodes(cl *cluster) {
	scaled := &pb.ClusterScaled{Job: cl.job.id, Everywhere: true}
	avoid := cl.nodesToAvoid()
	for _, n := range c.usableNodes(cl.workers().first().class) {
		if c.takesWork(n) && !n.isWorking() && !avoid[n.id] {
			scaled.Added++
		}
	}
	if scaled.Added > 0 {
		c.emit(&pb.Fact{Kind: &pb.Fact_ClusterScaled{ClusterScaled: scaled}})
	}
}

// ScaleCluster sets the number of workers.
func (c *Core) ScaleCluster(request *pb.ScaleClusterRequest) (*pb.ScaleClusterResponse, error) {
	if c.answers.has(request.Request) {
		return &pb.ScaleClusterResponse{}, nil
	}
	cl, err := c.findCluster(request.Name)
	switch {
	case err != nil:
		return nil, err
	case cl.isOver():
		return nil, fmt.Errorf("the cluster %s has ended: %s", request.Name, c.whyOver(cl))
	case request.Workers > spec.MaxWorkers:
		return nil, fmt.Errorf("a cluster may have at most %s workers", text.Number(spec.MaxWorkers))
	case !cl.isReady() && request.Workers < cl.spec.MinWorkers:
		return nil, fmt.Errorf("the cluster is still waiting for %s: stop it, and start a smaller one",
			text.Count(cl.spec.MinWorkers, "worker"))
	}
	surplus := cl.wantedWorkers().Len() - int(request.Workers)
	scaled := &pb.ClusterScaled{Job: cl.job.id, Added: uint32(max(0, -surplus))}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_ClusterScaled{ClusterScaled: scaled}})
	if surplus > 0 {
		c.cancel(cl.job, cl.workersToEnd(surplus), because(asUnneeded, "the cluster was scaled down"), "")
	}
	var warnings reasonList
	warnings.addError(c.checkWorkersFit(cl.workers().first().class, int(request.Workers)))
	return &pb.ScaleClusterResponse{Warnings: warnings}, nil
}

// workersToEnd takes those that wait first, and then the newest.
func (cl *cluster) workersToEnd(count int) ranges.Set {
	chosen := cl.workers().unplaced.First(count)
	for _, slot := range slices.Backward(slices.Collect(cl.wantedWorkers().All())) {
		if chosen.Len() < count {
			chosen.Add(ranges.One(slot))
		}
	}
	return chosen
}

func (c *Core) applyClusterScaled(fact *pb.Fact, scaled *pb.ClusterScaled) error {
	cl, err := c.numberedCluster(scaled.Job)
	if err != nil {
		return err
	}
	c.answers.remember(fact, answer{subject: scaled.Job})
	cl.growsEverywhere = scaled.Everywhere
	if scaled.Added == 0 {
		return nil
	}
	// The old spec may be in a fact that is still being written, so it is replaced, not changed.
	j, g := cl.job, cl.workers()
	j.spec = proto.CloneOf(j.spec)
	g.spec = j.spec.Groups[1]
	g.spec.Array[0].Last += int64(scaled.Added)
	j.layout = spec.NewLayout(j.spec)
	added := ranges.Span{Start: g.span.End, End: g.span.End + scaled.Added}
	g.span.End = added.End
	j.ledger.grow(added.End)
	g.addUnplaced(added)
	c.addToCounts(g, waiting, added.Len())
	c.recount(g)
	return nil
}
