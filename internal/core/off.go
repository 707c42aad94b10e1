package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	offReason = "it was turned off"
	// mostNamedTasks bounds the list of a pilot's tasks.
	mostNamedTasks = 20
)

// An offOrder ends a pilot, or a node that has none, when its tasks have ended.
type offOrder struct {
	// evictAt is 0 if they may take as long as they like.
	evictAt int64
}

func (o *offOrder) isPeaceful() bool { return o.evictAt == 0 }

// A unit is what `off` acts on: a pilot, or else one node.
type unit struct {
	pilot *pilot
	node  *node
}

func (n *node) unit() unit {
	if n.pilot != nil {
		return unit{pilot: n.pilot}
	}
	return unit{node: n}
}

func (n *node) offOrder() *offOrder { return n.unit().order() }

func (u unit) order() *offOrder {
	if u.pilot != nil {
		return u.pilot.off
	}
	return u.node.off
}

func (u unit) nodes() []*node {
	if u.pilot == nil {
		return []*node{u.node}
	}
	return u.pilot.liveNodes()
}

// handle is unique among all workspaces.
func (u unit) handle() string {
	if u.pilot != nil {
		return "<" + u.pilot.request.Tag + ">"
	}
	return fmt.Sprintf("<muster-%.8s>", u.node.agent)
}

// Off turns off the pilots of the selected nodes, and withdraws the queued ones that the selection covers.
func (c *Core) Off(request *pb.OffRequest) (*pb.OffResponse, error) {
	response := &pb.OffResponse{}
	if c.answers.has(request.Request) {
		return response, nil
	}
	if request.Type == pb.OffType_OFF_TYPE_UNSPECIFIED || request.Grace < 0 {
		return nil, errors.New("there is no such type of off, or its grace is negative")
	}
	s, err := c.selectNodes(request.Selection)
	if err != nil {
		return nil, err
	}
	chosen := c.unitsOf(s)
	// A pool is paused even if it has no pilot.
	mustMatch := s.filter != nil || s.namesNodes() || s.isPinned() && s.Pool == ""
	if len(chosen) == 0 && mustMatch {
		return nil, c.nothingMatches(s)
	}
	// With only queued pilots, selectNodes has had nothing to check.
	if err := c.checkAttributes(s.filter); err != nil {
		return nil, err
	}
	if c.pools[s.Pool] != nil && !request.DryRun {
		c.emit(&pb.Fact{Kind: &pb.Fact_PoolPaused{PoolPaused: &pb.PoolPaused{Name: s.Pool}}})
	}
	var warnings reasonList
	for _, u := range chosen {
		evictAt, warning := c.evictionTime(u.order(), request)
		response.Targets = append(response.Targets, c.offTarget(u, evictAt))
		warnings.add(warning, c.offWarning(u.pilot, s.Pool))
		if !request.DryRun {
			c.turnOff(u, evictAt, request.Request)
		}
	}
	c.carryOutOffs()
	c.reviewPilots()
	response.Warnings = warnings
	return response, nil
}

func (c *Core) turnOff(u unit, evictAt int64, request string) {
	ordered := &pb.OffOrdered{EvictAt: evictAt}
	if u.pilot != nil {
		ordered.Pilot = u.pilot.id
	} else {
		ordered.Node = u.node.id
	}
	c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_OffOrdered{OffOrdered: ordered}})
	for _, n := range u.nodes() {
		c.recallIfDraining(n)
		c.sendDeadline(n)
	}
}

func (c *Core) unitsOf(s selection) (chosen []unit) {
	seen := map[unit]bool{}
	for _, n := range s.nodes {
		if u := n.unit(); !seen[u] {
			seen[u] = true
			chosen = append(chosen, u)
		}
	}
	for _, p := range c.currentPilots() {
		if len(p.liveNodes()) == 0 && c.coversEmptyPilot(s, p) {
			chosen = append(chosen, unit{pilot: p})
		}
	}
	return chosen
}

// coversEmptyPilot goes by what the pilot's pool says, which is all that is known of one with no nodes.
func (c *Core) coversEmptyPilot(s selection, p *pilot) bool {
	switch {
	case s.namesNodes() || !s.allowsPool(p.request.Pool) || !s.handles.allows(unit{pilot: p}.handle()):
		return false
	case s.filter == nil:
		return true
	}
	return !p.isAdopted() && s.filter.Matches(attribute.OfQueuedPilot(p.pool.Spec, p.id), c.clock())
}

// evictionTime never puts off an earlier order's.
func (c *Core) evictionTime(earlier *offOrder, request *pb.OffRequest) (evictAt int64, warning string) {
	switch request.Type {
	case pb.OffType_OFF_TYPE_FAST:
		evictAt = c.now
	case pb.OffType_OFF_TYPE_GRACEFUL, pb.OffType_OFF_TYPE_FORCE_GRACEFUL:
		evictAt = c.now + request.Grace
	}
	switch {
	case earlier == nil:
	case earlier.isPeaceful() && request.Type == pb.OffType_OFF_TYPE_GRACEFUL:
		return 0, "an earlier peaceful off stands: --type force-graceful or fast overrides it"
	case !earlier.isPeaceful() && (evictAt == 0 || earlier.evictAt < evictAt):
		return earlier.evictAt, "an earlier off evicts sooner, and stands"
	}
	return evictAt, ""
}

// offWarning takes a nil pilot, and the pool that the request pauses.
func (c *Core) offWarning(p *pilot, paused string) string {
	switch {
	case p == nil:
	case p.isAdopted() && p.request.System != "local":
		return fmt.Sprintf("%s job %s is your own: muster leaves it, and does not cancel it", p.request.System, p.batchID)
	case !p.isAdopted() && p.request.Pool != paused && c.mayRefill(p.pool):
		return fmt.Sprintf("pool %s will refill: `muster pool pause %[1]s` prevents that", p.request.Pool)
	}
	return ""
}

func (c *Core) mayRefill(pool *pool) bool {
	hasCause := pool.Spec.MinPilots > 0 || !c.tasks.areFinished()
	return hasCause && !pool.IsRemoved && !pool.Spec.Paused
}

func (c *Core) offTarget(u unit, evictAt int64) *pb.OffTarget {
	target := &pb.OffTarget{Handle: u.handle()}
	if evictAt != 0 {
		target.EvictionIn = new(max(0, evictAt-c.now))
	}
	if p := u.pilot; p != nil {
		target.Pilot = p.id
		target.Pool = p.request.Pool
		target.BatchId = p.batchID
	}
	seen := map[taskKey]bool{}
	for _, n := range u.nodes() {
		target.Nodes = append(target.Nodes, n.name())
		for _, task := range n.runningTasks() {
			if !seen[task] && len(target.Tasks) < mostNamedTasks {
				index := c.jobs[task.job-1].layout.Index(task.slot)
				target.Tasks = append(target.Tasks, fmt.Sprintf("%d.%d", task.job, index))
			}
			seen[task] = true
		}
	}
	target.Running = uint32(len(seen))
	return target
}

func (c *Core) applyOffOrdered(fact *pb.Fact, ordered *pb.OffOrdered) error {
	c.answers.remember(fact, answer{})
	order := &offOrder{ordered.EvictAt}
	if ordered.Pilot != 0 {
		return c.changePilot(ordered.Pilot, func(p *pilot) { p.off = order })
	}
	n, err := numbered(c.nodes, "node", ordered.Node)
	if err != nil {
		return err
	}
	n.off = order
	return nil
}

// sendDeadline lets tasks that have a --signal get it before they are evicted.
func (c *Core) sendDeadline(n *node) {
	if order := n.offOrder(); order != nil && order.evictAt > c.now {
		c.order(n.session, &pb.Order{Kind: &pb.Order_EvictionIn{EvictionIn: order.evictAt - c.now}})
	}
}

// carryOutOffs stops the nodes whose tasks have ended, or whose time has come.
func (c *Core) carryOutOffs() {
	for _, n := range slices.Clone(c.liveNodes) {
		switch {
		case !c.isDueToStop(n):
		case n.isConnected() && !n.wasToldToStop:
			n.wasToldToStop = true
			c.orderStop(n.session, offReason)
		case !n.isConnected() && n.silence > reconnectTime:
			c.removeNode(n, pb.Outcome_OUTCOME_EVICTED, offReason)
		}
	}
}

func (c *Core) isDueToStop(n *node) bool {
	order := n.offOrder()
	if order == nil || n.isGone() || !c.controls(n.pilot) {
		return false
	}
	return !n.isWorking() || !order.isPeaceful() && c.now >= order.evictAt
}
