package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// reconnectTime is how long an agent that is looking for a server may take to find one.
const reconnectTime = 3 * time.Second

type taskKey struct{ job, slot uint32 }

func (a taskKey) compare(b taskKey) int {
	return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.slot, b.slot))
}

type node struct {
	id    uint32
	agent string
	info  *pb.Offer
	offer resource.Amount
	// pilot is nil for an agent that the user started.
	pilot              *pilot
	joined, ends, left int64
	// gone says why the node is no more.
	gone string
	// drained says why it takes no work. faulty is set if muster has decided that.
	drained string
	faulty  bool
	// off is set only for a node that has no pilot.
	off *offOrder
	// since is when it last became idle or busy, or was drained.
	since int64
	// sequence is the last report that was applied.
	sequence uint64
	held     map[taskKey]*group
	shares   []*share
	parts    map[taskKey]*part

	session uint64
	// reconciled is set once the session's inventory has shown what the agent holds.
	reconciled bool
	leaving    string
	via        string
	toldToStop bool
	streak     streak
	silence    time.Duration
	// contexts has the jobs whose context the session has been sent.
	contexts map[uint32]bool
	// outdated contexts are still on the node, and environment is that of the last one sent.
	outdated    []uint32
	environment [][]byte
	pace        pace
	gauges      gauge.Log
	changed     bool
	// reportedGPUs is what the running tasks leave. free and freeGPUs are what is left once all that can start
	// has started; see plan.
	reportedGPUs, freeGPUs resource.GPUs
	free                   resource.Amount
}

func (n *node) working() bool { return len(n.held)+len(n.parts) > 0 }

func (n *node) noteActivity(worked bool, when int64) {
	if n.working() != worked {
		n.since = when
	}
}

func (n *node) poolName() string {
	if n.pilot == nil {
		return ""
	}
	return n.pilot.request.Pool
}

// draining nodes finish what they hold, and get no more.
func (n *node) draining() bool {
	return n.leaving != "" || n.drained != "" || n.offOrder() != nil || n.pilot != nil && n.pilot.pool != nil && n.pilot.pool.removed
}

func (c *Core) controls(p *pilot) bool {
	return !c.settings.Temporary || p != nil && p.request.Temporary
}

func (c *Core) takesWork(n *node) bool {
	return n.reconciled && n.gone == "" && !n.draining() && c.controls(n.pilot) && c.stopping == ""
}

func (c *Core) markChanged(n *node) {
	if c.serving && !n.changed {
		n.changed, c.changed = true, append(c.changed, n)
	}
}

// heldInOrder lists what the node holds, so that decisions do not follow a map's order.
func (n *node) heldInOrder(keep func(taskKey, *group) bool) []taskKey {
	var tasks []taskKey
	for task, g := range n.held {
		if keep(task, g) {
			tasks = append(tasks, task)
		}
	}
	slices.SortFunc(tasks, taskKey.compare)
	return tasks
}

func (n *node) heldWhere(keep func(taskKey, *group) bool) ranges.Tasks {
	return asSet(n.heldInOrder(keep))
}

func asSet(list []taskKey) ranges.Tasks {
	tasks := ranges.Tasks{}
	for _, task := range list {
		tasks.Add(task.job, ranges.One(task.slot))
	}
	return tasks
}

// Join answers an agent's hello on a new session. pilotID is the pilot whose key it used, or 0 for the owner's.
func (c *Core) Join(session uint64, pilotID uint32, hello *pb.Hello) {
	p, _ := numbered(c.pilots, "pilot", pilotID)
	n := c.agents[hello.Agent]
	refuse := func(reason string) { c.order(session, &pb.Order{Kind: &pb.Order_Stop{Stop: reason}}) }
	switch {
	case pilotID != 0 && (p == nil || p.ended != 0):
		refuse("its pilot has ended")
	case n != nil && n.pilot != p:
		refuse("its id belongs to a node of another pilot")
	case hello.Death != "":
		if n != nil && n.gone == "" {
			c.removeNode(n, pb.Outcome_OUTCOME_LOST, "its agent died: "+hello.Death)
			c.endIfDeserted(p, true)
		}
		refuse("its agent died")
	case n != nil && n.gone == "":
		c.welcome(n, session, hello)
	case !c.controls(p) && hello.Node == 0:
		// With no answer, it waits for a server that has work for it.
	case c.stopping != "" && c.controls(p):
		refuse(c.stopping)
	case hello.Node != 0:
		c.order(session, &pb.Order{Kind: &pb.Order_Rejoin{Rejoin: "the server has given up on the node"}})
	default:
		c.welcome(c.addNode(p, hello), session, hello)
	}
}

func (c *Core) addNode(p *pilot, hello *pb.Hello) *node {
	rejoining := c.agents[hello.Agent] != nil
	joined := &pb.NodeJoined{Node: uint32(len(c.nodes) + 1), Agent: hello.Agent, Offer: hello.Offer}
	for wanted, i := hello.Offer.Name, 2; c.nodeNames[joined.Offer.Name]; i++ {
		joined.Offer.Name = fmt.Sprintf("%s-%d", wanted, i)
	}
	if hello.TimeLeft > 0 {
		joined.Ends = c.now + hello.TimeLeft
	}
	if p != nil {
		joined.Pilot, p.idleSince = p.id, c.now
		c.markStarted(p)
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeJoined{NodeJoined: joined}})
	n := c.nodes[joined.Node-1]
	if hello.Fault != "" && !rejoining {
		c.drainFaulty(n, hello.Fault)
	}
	return n
}

func (c *Core) welcome(n *node, session uint64, hello *pb.Hello) {
	c.detach(n)
	n.via = hello.Via
	n.session, n.silence, n.contexts, c.sessions[session] = session, 0, map[uint32]bool{}, n
	orders := c.ordersFor(session)
	orders.Acknowledged = n.sequence
	orders.Welcome = &pb.Welcome{
		Node: n.id, Name: n.info.Name, Epoch: c.settings.Epoch, Session: session,
		Heartbeat: int64(c.settings.Heartbeat()), Timeout: int64(c.settings.agentTimeout()),
	}
	if c.stopping != "" && c.controls(n.pilot) {
		c.order(session, &pb.Order{Kind: &pb.Order_Stop{Stop: c.stopping}})
	}
	// Its inventory may wait behind output that there is no room for.
	if c.hold != "" {
		c.repeatCancels(n)
	}
}

func (c *Core) detach(n *node) {
	delete(c.sessions, n.session)
	n.session, n.reconciled, n.toldToStop = 0, false, false
	n.contexts, n.outdated, n.environment = nil, nil, nil
}

// Disconnect notes the end of a session. The node keeps its tasks until its lease runs out, unless it was leaving.
func (c *Core) Disconnect(session uint64) {
	if n := c.sessions[session]; n != nil && n.leaving != "" {
		c.depart(n)
	} else if n != nil {
		c.detach(n)
	}
}

func (c *Core) depart(n *node) {
	c.removeNode(n, pb.Outcome_OUTCOME_EVICTED, n.leaving)
	c.endIfDeserted(n.pilot, false)
}

func (c *Core) expireLeases(elapsed time.Duration) {
	var expired []*node
	for _, n := range c.liveNodes {
		lease := c.settings.Lease
		if c.stopping != "" && n.session == 0 {
			lease = min(lease, reconnectTime)
		}
		if n.silence += elapsed; n.silence > lease && c.controls(n.pilot) {
			expired = append(expired, n)
		}
	}
	for _, n := range expired {
		reason := "it was silent for " + units.FormatTime(n.silence.Truncate(time.Second))
		c.order(n.session, &pb.Order{Kind: &pb.Order_Rejoin{Rejoin: reason}})
		c.removeNode(n, pb.Outcome_OUTCOME_LOST, reason)
	}
}

// removeNode ends an attempt for every task that the node holds. Even a queued one may have started unseen, so its
// attempt number is spent too.
func (c *Core) removeNode(n *node, outcome pb.Outcome, reason string) {
	var results []*pb.Result
	for _, task := range n.heldInOrder(func(taskKey, *group) bool { return true }) {
		r := n.held[task].job.ledger.peek(task.slot)
		result := &pb.Result{Job: task.job, Slot: task.slot, Outcome: outcome, ExitCode: -1, Detail: reason, Started: r.started}
		if r.started != 0 {
			result.Duration = max(0, c.now-r.started)
		}
		results = append(results, result)
	}
	if n.working() {
		c.record(n, &pb.Report{Results: results, Parts: c.abandonedParts(n, outcome, reason)})
	}
	c.detach(n)
	c.emit(&pb.Fact{Kind: &pb.Fact_NodeGone{NodeGone: &pb.NodeGone{Node: n.id, Reason: reason}}})
}

func (c *Core) applyNodeJoined(fact *pb.Fact, joined *pb.NodeJoined) error {
	if err := checkNext(c.nodes, "node", joined.Node); err != nil {
		return err
	}
	n := &node{
		id: joined.Node, agent: joined.Agent, since: fact.Time, info: joined.Offer, offer: resource.From(joined.Offer.GetResources()),
		joined: fact.Time, ends: joined.Ends, held: map[taskKey]*group{}, parts: map[taskKey]*part{},
	}
	// An agent that was given up and has come back keeps what was decided about it.
	if earlier := c.agents[joined.Agent]; earlier != nil {
		n.drained, n.faulty, n.off = earlier.drained, earlier.faulty, earlier.off
	}
	c.nodes, c.liveNodes = append(c.nodes, n), append(c.liveNodes, n)
	c.agents[joined.Agent], c.nodeNames[n.info.GetName()] = n, true
	c.history.add(heldMilliCPUs, n.offer.MilliCPUs, fact.Time)
	if joined.Pilot == 0 {
		return nil
	}
	return c.changePilot(joined.Pilot, func(p *pilot) { p.add(n) })
}

func (c *Core) applyNodeGone(gone *pb.NodeGone) error {
	n, err := numbered(c.nodes, "node", gone.Node)
	if err != nil {
		return err
	}
	if n.working() {
		return fmt.Errorf("node %d is gone but holds tasks", n.id)
	}
	n.gone, n.held, n.parts, n.gauges = cmp.Or(gone.Reason, "it left"), nil, nil, gauge.Log{}
	n.left = c.history.now
	c.history.add(heldMilliCPUs, -n.offer.MilliCPUs, c.history.now)
	c.liveNodes = slices.DeleteFunc(c.liveNodes, func(other *node) bool { return other == n })
	delete(c.nodeNames, n.info.GetName())
	return nil
}
