package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

type node struct {
	id    uint32
	agent string
	info  *pb.Offer
	offer resource.Amount
	// pilot is nil for an agent that the user started.
	pilot *pilot
	// ends is 0 if it has no time limit.
	joined, ends, left int64
	goneReason         string
	drainReason        string
	// isFaulty is set if muster itself has drained it.
	isFaulty bool
	// off is set only for a node that has no pilot.
	off *offOrder
	// since is when it last became idle or busy, or was drained.
	since int64
	// sequence is the last report that was applied, and heard is when.
	sequence uint64
	heard    int64
	// held has its single tasks, which loads count, and parts its members of gangs.
	held  heldTasks
	loads []*load
	parts map[taskKey]*part

	// The rest is not stored.
	link
	// via is the address of the server that its agent has reached.
	via           string
	leavingReason string
	silence       time.Duration
	streak        streak
	pace          pace
	gauges        gauge.Log
	// gpuUse is what its running tasks have used so far.
	gpuUse map[taskKey]*pb.GpuUse
	// shells are those that have room of their own here. They count in its loads too.
	shells []sched.Running
	// freeGPUs is what its running tasks leave, as last reported.
	freeGPUs   resource.GPUs
	hasChanged bool
	// snapshot is what packages sched and provision see of it.
	snapshot sched.Node
}

func (n *node) name() string    { return n.info.GetName() }
func (n *node) isGone() bool    { return n.goneReason != "" }
func (n *node) isLeaving() bool { return n.leavingReason != "" }
func (n *node) isDrained() bool { return n.drainReason != "" }
func (n *node) isWorking() bool { return !n.held.isEmpty() || len(n.parts) > 0 }

// pool returns nil for a node that no pool has brought.
func (n *node) pool() *pool {
	if n.pilot == nil {
		return nil
	}
	return n.pilot.pool
}

func (n *node) poolName() string {
	if n.pilot == nil {
		return ""
	}
	return n.pilot.request.Pool
}

// isDraining is true of a node that finishes what it holds, and gets no more.
func (n *node) isDraining() bool { return n.isDrained() || n.isClosed() }

// isClosed is true of a node that drains for a reason which cannot be undone.
func (n *node) isClosed() bool { return n.whyClosed() != "" }

func (n *node) whyClosed() string {
	switch {
	case n.offOrder() != nil:
		return "it has been turned off"
	case n.isLeaving():
		return "it is leaving"
	case n.pool() != nil && n.pool().IsRemoved:
		return "its pool has been removed"
	}
	return ""
}

// controls is false of what a temporary server must leave alone. It takes a nil pilot.
func (c *Core) controls(p *pilot) bool {
	return !c.settings.Temporary || p != nil && p.request.Temporary
}

// isOpen is true of a node that takes work whenever it is connected.
func (c *Core) isOpen(n *node) bool { return c.controls(n.pilot) && !n.isDraining() }

func (c *Core) takesWork(n *node) bool {
	return n.isReconciled && !n.isGone() && c.isOpen(n) && !c.isStopping()
}

func (n *node) noteActivity(wasWorking bool, when int64) {
	if n.isWorking() != wasWorking {
		n.since = when
	}
}

// release takes a task, or a gang's part, off the node.
func (n *node) release(task taskKey, when int64) {
	delete(n.parts, task)
	delete(n.gpuUse, task)
	n.held.remove(task)
	if n.pilot != nil {
		n.pilot.idleSince = when
	}
}

// A taskFilter chooses among the tasks that a node holds.
type taskFilter func(taskKey, *group) bool

func anyTask(taskKey, *group) bool { return true }

func isQueued(task taskKey, g *group) bool { return g.job.ledger.peek(task.slot).phase == phaseQueued }

func isRunning(task taskKey, g *group) bool {
	return g.job.ledger.peek(task.slot).phase == phaseRunning
}

// heldInOrder is sorted, so that decisions do not follow a map's order.
func (n *node) heldInOrder(keep taskFilter) []taskKey {
	var tasks []taskKey
	for task, g := range n.held.all {
		if keep(task, g) {
			tasks = append(tasks, task)
		}
	}
	slices.SortFunc(tasks, taskKey.compare)
	return tasks
}

func (n *node) heldWhere(keep taskFilter) ranges.Tasks { return asSet(n.heldInOrder(keep)) }

func asSet(list []taskKey) ranges.Tasks {
	tasks := ranges.Tasks{}
	for _, task := range list {
		tasks.Add(task.job, ranges.One(task.slot))
	}
	return tasks
}

func (c *Core) addNode(p *pilot, hello *pb.Hello) *node {
	isRejoining := c.agents[hello.Agent] != nil
	joined := &pb.NodeJoined{Node: uint32(len(c.nodes) + 1), Agent: hello.Agent, Offer: hello.Offer}
	joined.Offer.Name = freeName(hello.Offer.Name, func(name string) bool { return c.nodeNames[name] })
	if hello.TimeLeft > 0 {
		joined.Ends = c.now + hello.TimeLeft
	}
	if p != nil {
		joined.Pilot = p.id
		p.idleSince = c.now
		c.markStarted(p)
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeJoined{NodeJoined: joined}})
	n := c.nodes[joined.Node-1]
	if hello.Fault != "" && !isRejoining {
		c.drainFaulty(n, hello.Fault)
	}
	return n
}

// freeName adds -2, -3 and so on to a name that is taken.
func freeName(wanted string, isTaken func(string) bool) string {
	name := wanted
	for i := 2; isTaken(name); i++ {
		name = fmt.Sprintf("%s-%d", wanted, i)
	}
	return name
}

// removeNode ends an attempt for every task that the node holds. Even a queued one may have started unseen, so its
// attempt number is spent too.
func (c *Core) removeNode(n *node, outcome pb.Outcome, reason string) {
	var results []*pb.Result
	for _, task := range n.heldInOrder(anyTask) {
		result := &pb.Result{Job: task.job, Slot: task.slot, Outcome: outcome, ExitCode: -1, Detail: reason}
		result.Started = n.held.groupOf(task).job.ledger.peek(task.slot).started
		if result.Started != 0 {
			result.Duration = max(0, c.now-result.Started)
		}
		results = append(results, result)
	}
	if n.isWorking() {
		c.takeReport(n, &pb.Report{Results: results, Parts: c.abandonedParts(n, outcome, reason)})
	}
	c.detach(n)
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeGone{NodeGone: &pb.NodeGone{Node: n.id, Reason: reason}}})
}

func (c *Core) applyNodeJoined(fact *pb.Fact, joined *pb.NodeJoined) error {
	if err := checkNext(c.nodes, "node", joined.Node); err != nil {
		return err
	}
	n := &node{
		id:     joined.Node,
		agent:  joined.Agent,
		info:   joined.Offer,
		offer:  resource.From(joined.Offer.GetResources()),
		joined: fact.Time,
		since:  fact.Time,
		ends:   joined.Ends,
		parts:  map[taskKey]*part{},
	}
	if joined.Pilot != 0 {
		if err := c.changePilot(joined.Pilot, func(p *pilot) { n.pilot = p }); err != nil {
			return err
		}
	}
	n.snapshot = c.newSnapshot(n)
	if n.pilot != nil {
		n.pilot.add(n)
	}
	c.noteNodeHeld(n)
	// An agent that was given up and has come back keeps what was decided about it.
	if earlier := c.agents[joined.Agent]; earlier != nil {
		n.drainReason = earlier.drainReason
		n.isFaulty = earlier.isFaulty
		n.off = earlier.off
	}
	c.nodes = append(c.nodes, n)
	c.liveNodes = append(c.liveNodes, n)
	c.totalOffer = c.totalOffer.Plus(1, n.offer)
	c.agents[joined.Agent] = n
	c.nodeNames[n.name()] = true
	return nil
}

func (c *Core) applyNodeGone(gone *pb.NodeGone) error {
	n, err := numbered(c.nodes, "node", gone.Node)
	if err != nil {
		return err
	}
	if n.isWorking() {
		return fmt.Errorf("node %d is gone but holds tasks", n.id)
	}
	n.goneReason = cmp.Or(gone.Reason, "it left")
	n.left = c.history.now
	n.held, n.parts, n.gauges = heldTasks{}, nil, gauge.Log{}
	n.refreshSnapshot()
	c.markChanged(n)
	c.totalOffer = c.totalOffer.Plus(-1, n.offer)
	c.noteNodeGivenUp(n)
	c.liveNodes = without(c.liveNodes, n)
	delete(c.nodeNames, n.name())
	return nil
}

// without changes the list.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
