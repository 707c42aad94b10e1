package provision

import (
	"slices"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// View is what a review knows, just after all that could be placed has been.
type View struct {
	Now int64
	// Classes have tasks that wait, or that are queued on a node.
	Classes []*sched.Class
	// Pools are those that this server may use, in the order of their names.
	Pools []*Pool
	// Pilots are all that a batch system may still hold.
	Pilots []*Pilot
	// Nodes are all that have not gone.
	Nodes []*Node
	// IsStopping is set while the server gives everything back.
	IsStopping bool
}

// A Pool submits pilots.
type Pool struct {
	Spec      *pb.PoolSpec
	Shape     *Shape
	IsRemoved bool
	// RetryAt is when it may submit again, after a failure.
	RetryAt int64
}

// A Pilot is one allocation.
type Pilot struct {
	ID uint32
	// Pool, and its Shape and Spec when the pilot was requested, are nil for an allocation of the user's own.
	Pool    *Pool
	Shape   *Shape
	Spec    *pb.PoolSpec
	BatchID string
	// Started is 0 while it is queued.
	Started, IdleSince int64
	// Nodes are those that are there. Joined counts gone ones too, and Awaited those that have yet to join.
	Nodes           []*Node
	Joined, Awaited int
	// HasServed is set once it has run a task.
	HasServed, IsOff, HasEnded bool
	// IsBusy is set while its batch system is being asked to submit or to cancel it.
	IsBusy bool
	// IsForeign is set if a temporary server must leave it alone.
	IsForeign bool
}

// A Node is one that has joined.
type Node struct {
	*sched.Node
	// Pilot is nil for an agent that the user started.
	Pilot *Pilot
	Used  resource.Amount
	// IsReady is set while it is connected, and the server knows what it holds.
	IsReady, IsWorking bool
	// IsOpen is set unless it is draining, or this server must leave it alone.
	IsOpen bool
	// IsFaulty is set if muster itself has drained it.
	IsDrained, IsFaulty bool
}

func (p *Pilot) hasNode(holds func(*Node) bool) bool { return slices.ContainsFunc(p.Nodes, holds) }

func (p *Pilot) isWorking() bool { return p.hasNode(func(n *Node) bool { return n.IsWorking }) }

func (p *Pilot) ready() (count int) {
	for _, n := range p.Nodes {
		if n.IsReady {
			count++
		}
	}
	return count
}

// isOutdated is true of a pool's pilot once the pool asks for other nodes.
func (p *Pilot) isOutdated() bool { return p.Shape != p.Pool.Shape }

// isParked is true of a pilot that keeps a drained host, one of its pool's list, from getting another. It costs
// nothing, and does not count toward --max-pilots. A change to the pool gives a faulty host a new try.
func (p *Pilot) isParked() bool {
	isOnListedHost := p.Pool != nil && !p.Pool.IsRemoved && slices.Contains(p.Pool.Spec.Hosts, p.BatchID)
	if !isOnListedHost || p.IsOff {
		return false
	}
	return p.hasNode(func(n *Node) bool { return n.IsDrained && (!n.IsFaulty || p.Spec == p.Pool.Spec) })
}

// OpenPilots counts those that count toward a pool's --max-pilots.
func (v View) OpenPilots(pool *Pool) (count int) {
	for _, p := range v.Pilots {
		if p.Pool == pool && !p.isParked() {
			count++
		}
	}
	return count
}
