package core

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// lateHeartbeat is how much longer than a heartbeat a node may be unheard before it counts as silent.
const lateHeartbeat = 2 * time.Second

// Nodes lists all nodes, gone ones too.
func (c *Core) Nodes() []*pb.Node {
	nodes := make([]*pb.Node, len(c.nodes))
	for i, n := range c.nodes {
		nodes[i] = c.nodeWithNote(n)
	}
	return nodes
}

// nodeWithNote adds to a node's view what depends on the time.
func (c *Core) nodeWithNote(n *node) *pb.Node {
	view := n.view()
	view.Reason = c.whyNoWork(n)
	hasRetired := view.Retires != 0 && c.now >= view.Retires
	if hasRetired && !n.isGone() && !n.isDraining() {
		view.State = "ending"
		view.Reason = "its time is nearly up: it takes only tasks whose --time still fits"
	}
	if c.isSilent(n) {
		view.Silence = int64(n.silence.Truncate(time.Second))
	} else {
		view.GpuReading = n.gpuReading()
	}
	return view
}

func (c *Core) isSilent(n *node) bool {
	return !n.isGone() && c.controls(n.pilot) && n.silence > c.settings.Heartbeat()+lateHeartbeat
}

func (n *node) view() *pb.Node {
	used, tasks := n.used()
	view := &pb.Node{
		Id:        n.id,
		Offer:     n.info,
		Pool:      n.poolName(),
		Handle:    n.unit().handle(),
		State:     n.stateName(),
		Connected: n.isReconciled,
		Used:      used.Proto(),
		Running:   uint32(tasks),
		Joined:    n.joined,
		Since:     n.since,
		Ends:      n.ends,
		Reason:    n.drainReason,
		Closed:    n.isClosed(),
		Left:      n.left,
	}
	if n.pilot != nil {
		view.Pilot = n.pilot.id
		view.System = n.pilot.request.System
	}
	if n.ends != 0 {
		view.Retires = n.ends - int64(spec.DefaultLead(n.snapshot.Life()))
	}
	return view
}

func (n *node) stateName() string {
	switch {
	case n.isGone():
		return "gone"
	case n.isDraining() && n.isWorking():
		return "draining"
	case n.isDraining():
		return "drained"
	case n.isWorking() || len(n.shells) > 0:
		return "busy"
	}
	return "idle"
}

// whyNoWork says why a node takes no work, or is no more.
func (c *Core) whyNoWork(n *node) string {
	order := n.offOrder()
	switch {
	case n.isGone() || n.isLeaving() || order == nil:
		return cmp.Or(n.goneReason, n.leavingReason, n.drainReason, n.whyClosed())
	case order.isPeaceful():
		return "turned off: it leaves when its tasks have ended"
	}
	tasks := text.Count(n.held.count()+len(n.parts), "task")
	timeLeft := max(0, time.Duration(order.evictAt-c.now)).Round(time.Second)
	return fmt.Sprintf("turned off: it evicts its %s in %s", tasks, units.FormatTime(timeLeft))
}

// Workers lists nodes with their readings.
func (c *Core) Workers(request *pb.ListWorkersRequest) (workers []*pb.Worker) {
	for _, n := range c.nodesAskedFor(request) {
		worker := &pb.Worker{Node: c.nodeWithNote(n), Readings: n.gauges.Last(request.Readings)}
		if request.Tasks {
			c.addTasks(worker, n)
		}
		workers = append(workers, worker)
	}
	return workers
}

func (c *Core) nodesAskedFor(request *pb.ListWorkersRequest) (nodes []*node) {
	switch {
	case len(request.Nodes) == 0 && request.Gone:
		return c.nodes
	case len(request.Nodes) == 0:
		return c.liveNodes
	}
	for _, id := range request.Nodes {
		if n, err := numbered(c.nodes, "node", id); err == nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// runningTasks has gangs first.
func (n *node) runningTasks() (tasks []taskKey) {
	for _, p := range n.partsInOrder() {
		tasks = append(tasks, p.gang.taskKey)
	}
	return append(tasks, n.heldInOrder(isRunning)...)
}

// Pilots lists all pilots.
func (c *Core) Pilots() []*pb.Pilot {
	pilots := make([]*pb.Pilot, len(c.pilots))
	for i, p := range c.pilots {
		pilots[i] = p.view()
	}
	return pilots
}

func (p *pilot) view() *pb.Pilot {
	view := &pb.Pilot{
		Id:        p.id,
		Pool:      p.request.Pool,
		System:    p.request.System,
		BatchId:   p.batchID,
		State:     p.stateName(),
		Nodes:     p.request.Nodes,
		Reason:    cmp.Or(p.endReason, p.note),
		Submitted: p.requested,
		Started:   p.started,
		Finished:  p.ended,
		GivenBack: p.isCleared,
	}
	for _, n := range p.nodes {
		if n.isReconciled {
			view.NodesConnected++
		}
	}
	if p.failedToClear() && p.endReason != "" {
		view.Reason += "\nnot yet given back: " + p.note
	}
	return view
}

func (p *pilot) stateName() string {
	switch {
	case p.hasFailed:
		return "failed"
	case p.hasEnded():
		return "ended"
	case p.started != 0:
		return "running"
	}
	return "queued"
}

// Pools lists all pools.
func (c *Core) Pools() (pools []*pb.Pool) {
	for _, pool := range c.poolsInOrder() {
		view := &pb.Pool{Spec: pool.Spec, Error: pool.lastError, Offer: pool.Shape.Known().Proto()}
		view.PilotsQueued, view.PilotsRunning = c.countPilots(func(p *pilot) bool { return p.pool == pool })
		if pool.RetryAt > c.now {
			view.RetryAt = pool.RetryAt
		}
		pools = append(pools, view)
	}
	return pools
}

func (c *Core) countPilots(include func(*pilot) bool) (queued, running uint32) {
	for _, p := range c.currentPilots() {
		switch {
		case !include(p):
		case p.started == 0:
			queued++
		default:
			running++
		}
	}
	return queued, running
}
