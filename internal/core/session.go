package core

import (
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// reconnectTime is how long an agent that is looking for a server may take to find one.
const reconnectTime = 3 * time.Second

// A link is what lasts only as long as a node's session.
type link struct {
	// session is 0 while the node is not connected.
	session uint64
	// isReconciled is set once the session's inventory has shown what the agent holds.
	isReconciled  bool
	wasToldToStop bool
	// contexts has the jobs whose context has been sent. The node also still has outdatedContexts.
	contexts         map[uint32]bool
	outdatedContexts []uint32
	// environment is that of the last context.
	environment [][]byte
}

func (n *node) isConnected() bool { return n.session != 0 }

// Join answers an agent's hello on a new session. pilotID is the pilot whose key it used, or 0 for the owner's.
func (c *Core) Join(session uint64, pilotID uint32, hello *pb.Hello) {
	p, _ := numbered(c.pilots, "pilot", pilotID)
	n := c.agents[hello.Agent]
	isLive := n != nil && !n.isGone()
	switch {
	case pilotID != 0 && (p == nil || p.hasEnded()):
		c.orderStop(session, "its pilot has ended")
	case n != nil && n.pilot != p:
		c.orderStop(session, "its id belongs to a node of another pilot")
	case hello.Death != "":
		if isLive {
			c.removeNode(n, pb.Outcome_OUTCOME_LOST, "its agent died: "+hello.Death)
			c.endIfDeserted(p, true)
		}
		c.orderStop(session, "its agent died")
	case isLive:
		c.welcome(n, session, hello)
	case !c.controls(p) && hello.Node == 0:
		// With no answer, it waits for a server that has work for it.
	case c.isStopping() && c.controls(p):
		c.orderStop(session, c.stopReason)
	case hello.Node != 0:
		c.orderRejoin(session, "the server has given up on the node")
	default:
		c.welcome(c.addNode(p, hello), session, hello)
	}
}

func (c *Core) orderStop(session uint64, reason string) {
	c.order(session, &pb.Order{Kind: &pb.Order_Stop{Stop: reason}})
}

func (c *Core) orderRejoin(session uint64, reason string) {
	c.order(session, &pb.Order{Kind: &pb.Order_Rejoin{Rejoin: reason}})
}

func (c *Core) welcome(n *node, session uint64, hello *pb.Hello) {
	c.detach(n)
	n.link = link{session: session, contexts: map[uint32]bool{}}
	n.via = hello.Via
	n.silence = 0
	c.sessions[session] = n
	orders := c.ordersFor(session)
	orders.Acknowledged = n.sequence
	orders.Welcome = &pb.Welcome{
		Node:      n.id,
		Name:      n.name(),
		Epoch:     c.settings.Epoch,
		Session:   session,
		Heartbeat: int64(c.settings.Heartbeat()),
		Timeout:   int64(c.settings.agentTimeout()),
	}
	if c.isStopping() && c.controls(n.pilot) {
		c.orderStop(session, c.stopReason)
	}
	// Its inventory may wait behind output that there is no room for.
	if c.isOnHold() {
		c.repeatCancels(n)
	}
}

func (c *Core) detach(n *node) {
	delete(c.sessions, n.session)
	n.link = link{}
}

// Disconnect notes the end of a session. The node keeps its tasks until its lease runs out, unless it was leaving.
func (c *Core) Disconnect(session uint64) {
	switch n := c.sessions[session]; {
	case n == nil:
	case n.isLeaving():
		c.depart(n)
	default:
		c.detach(n)
	}
}

func (c *Core) depart(n *node) {
	c.removeNode(n, pb.Outcome_OUTCOME_EVICTED, n.leavingReason)
	c.endIfDeserted(n.pilot, false)
}

func (c *Core) expireLeases(elapsed time.Duration) {
	var expired []*node
	for _, n := range c.liveNodes {
		lease := c.settings.Lease
		if c.isStopping() && !n.isConnected() {
			lease = min(lease, reconnectTime)
		}
		n.silence += elapsed
		if n.silence > lease && c.controls(n.pilot) {
			expired = append(expired, n)
		}
	}
	for _, n := range expired {
		reason := "it was silent for " + units.FormatTime(n.silence.Truncate(time.Second))
		c.orderRejoin(n.session, reason)
		c.removeNode(n, pb.Outcome_OUTCOME_LOST, reason)
	}
}
