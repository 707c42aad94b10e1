package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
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
	return slices.DeleteFunc(slices.Clone(u.pilot.nodes), func(n *node) bool { return n.gone != "" })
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
	if _, repeated := c.answers[request.Request]; repeated {
		return response, nil
	}
	if request.Type == pb.OffType_OFF_TYPE_UNSPECIFIED || request.Grace < 0 {
		return nil, errors.New("there is no such type of off, or its grace is negative")
	}
	s, err := c.choose(request.Selection)
	if err != nil {
		return nil, err
	}
	chosen := c.unitsOf(s)
	if len(chosen) == 0 && (s.filter != nil || len(s.Nodes) > 0) {
		return nil, c.nothingMatches(s)
	}
	var warnings reasonList
	if pool := c.pools[s.Pool]; pool != nil && !request.DryRun {
		c.emit(&pb.Fact{Kind: &pb.Fact_PoolPaused{PoolPaused: &pb.PoolPaused{Name: s.Pool}}})
	}
	for _, u := range chosen {
		response.Targets = append(response.Targets, c.offTarget(u))
		evictAt, warning := c.escalate(u.order(), request)
		if warnings.add(warning, c.offWarning(u, s.Pool)); request.DryRun {
			continue
		}
		ordered := &pb.OffOrdered{EvictAt: evictAt}
		if u.pilot != nil {
			ordered.Pilot = u.pilot.id
		} else {
			ordered.Node = u.node.id
		}
		c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_OffOrdered{OffOrdered: ordered}})
		for _, n := range u.nodes() {
			c.recallIfDraining(n)
			c.sendDeadline(n)
		}
	}
	c.carryOutOffs()
	c.reviewPilots()
	response.Warnings = warnings
	return response, nil
}

func (c *Core) unitsOf(s selection) (chosen []unit) {
	seen := map[unit]bool{}
	for _, n := range s.nodes {
		if u := n.unit(); !seen[u] {
			seen[u], chosen = true, append(chosen, u)
		}
	}
	for _, p := range c.currentPilots() {
		if p.live() > 0 || len(s.Nodes) > 0 || s.Pool != "" && s.Pool != p.request.Pool {
			continue
		}
		// Of a pilot with no nodes, only what its pool says is known.
		if s.filter == nil || p.pool != nil && s.filter.Matches(attribute.Promised(p.pool.spec, p.id), c.clock()) {
			chosen = append(chosen, unit{pilot: p})
		}
	}
	return chosen
}

// escalate never puts an eviction off.
func (c *Core) escalate(earlier *offOrder, request *pb.OffRequest) (evictAt int64, warning string) {
	switch request.Type {
	case pb.OffType_OFF_TYPE_FAST:
		evictAt = c.now
	case pb.OffType_OFF_TYPE_GRACEFUL:
		if earlier != nil && earlier.evictAt == 0 {
			return 0, "an earlier peaceful off stands: --type force-graceful or fast overrides it"
		}
		evictAt = c.now + request.Grace
	case pb.OffType_OFF_TYPE_FORCE_GRACEFUL:
		evictAt = c.now + request.Grace
	}
	if earlier != nil && earlier.evictAt != 0 && (evictAt == 0 || earlier.evictAt < evictAt) {
		return earlier.evictAt, "an earlier off evicts sooner, and stands"
	}
	return evictAt, ""
}

func (c *Core) offWarning(u unit, paused string) string {
	switch p := u.pilot; {
	case p == nil:
	case p.pool == nil && p.request.System != "local":
		return fmt.Sprintf("%s job %s is your own: muster leaves it, and does not cancel it", p.request.System, p.batchID)
	case p.pool != nil && !p.pool.removed && !p.pool.spec.Paused && p.request.Pool != paused && (p.pool.spec.MinPilots > 0 || c.tasks.unfinished() > 0):
		return fmt.Sprintf("pool %s will refill: `muster pool pause %[1]s` prevents that", p.request.Pool)
	}
	return ""
}

func (c *Core) offTarget(u unit) *pb.OffTarget {
	target, seen := &pb.OffTarget{Handle: u.handle()}, map[taskKey]bool{}
	if p := u.pilot; p != nil {
		target.Pilot, target.Pool, target.BatchId = p.id, p.request.Pool, p.batchID
	}
	for _, n := range u.nodes() {
		target.Nodes = append(target.Nodes, n.info.GetName())
		tasks := n.heldInOrder(func(task taskKey, g *group) bool { return g.job.stateOf(task.slot) == running })
		for _, p := range n.partsInOrder() {
			tasks = append(tasks, p.gang.taskKey)
		}
		for _, task := range tasks {
			if !seen[task] && len(target.Tasks) < mostNamedTasks {
				target.Tasks = append(target.Tasks, fmt.Sprintf("%d.%d", task.job, c.jobs[task.job-1].layout.Index(task.slot)))
			}
			seen[task] = true
		}
	}
	target.Running = uint32(len(seen))
	return target
}

func (c *Core) applyOffOrdered(fact *pb.Fact, ordered *pb.OffOrdered) error {
	c.remember(fact, answer{})
	if ordered.Pilot != 0 {
		return c.changePilot(ordered.Pilot, func(p *pilot) { p.off = &offOrder{ordered.EvictAt} })
	}
	n, err := numbered(c.nodes, "node", ordered.Node)
	if err == nil {
		n.off = &offOrder{ordered.EvictAt}
	}
	return err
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
		order := n.offOrder()
		switch due := order != nil && (!n.working() || order.evictAt != 0 && c.now >= order.evictAt); {
		case !due || n.gone != "" || !c.controls(n.pilot):
		case n.session != 0 && !n.toldToStop:
			n.toldToStop = true
			c.order(n.session, &pb.Order{Kind: &pb.Order_Stop{Stop: offReason}})
		case n.session == 0 && n.silence > reconnectTime:
			c.removeNode(n, pb.Outcome_OUTCOME_EVICTED, offReason)
		}
	}
}

// noteOn says why a node takes no work, or is no more.
func (c *Core) noteOn(n *node) string {
	switch order := n.offOrder(); {
	case n.gone != "" || n.leaving != "" || order == nil:
		return cmp.Or(n.gone, n.leaving, n.drained)
	case order.evictAt == 0:
		return "turned off: it leaves when its tasks have ended"
	default:
		return fmt.Sprintf("turned off: it evicts its %s in %s", text.Count(len(n.held)+len(n.parts), "task"),
			units.FormatTime(max(0, time.Duration(order.evictAt-c.now)).Round(time.Second)))
	}
}
