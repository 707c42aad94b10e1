package core

import (
	"cmp"
	"fmt"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Drain keeps new tasks off nodes, or lets them on again.
func (c *Core) Drain(request *pb.DrainRequest) (*pb.DrainResponse, error) {
	response := &pb.DrainResponse{}
	if c.answers.has(request.Request) {
		return response, nil
	}
	s, err := c.selectNodes(request.Selection)
	if err != nil {
		return nil, err
	}
	if len(s.nodes) == 0 {
		return nil, c.nothingMatches(s)
	}
	drained := &pb.NodesDrained{}
	if !request.Undo {
		drained.Reason = cmp.Or(request.Reason, "drained by the user")
	}
	for _, n := range s.nodes {
		if request.Undo && n.offOrder() != nil {
			warning := fmt.Sprintf("node %s has been turned off, which cannot be undone", n.name())
			response.Warnings = append(response.Warnings, warning)
			continue
		}
		drained.Nodes = append(drained.Nodes, n.id)
		response.Nodes = append(response.Nodes, n.name())
	}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_NodesDrained{NodesDrained: drained}})
	for _, n := range s.nodes {
		n.streak = streak{}
		c.recallIfDraining(n)
	}
	return response, nil
}

// drainFaulty is muster's own decision. It lets the node's pool replace its pilot.
func (c *Core) drainFaulty(n *node, reason string) {
	drained := &pb.NodesDrained{Nodes: []uint32{n.id}, Reason: reason, Faulty: true}
	c.emit(&pb.Fact{Kind: &pb.Fact_NodesDrained{NodesDrained: drained}})
	c.recallIfDraining(n)
}

func (c *Core) recallIfDraining(n *node) {
	if n.isDraining() {
		c.orderRecall(n, n.heldWhere(isQueued))
	}
}

func (c *Core) applyNodesDrained(fact *pb.Fact, drained *pb.NodesDrained) error {
	for _, id := range drained.Nodes {
		n, err := numbered(c.nodes, "node", id)
		if err != nil {
			return err
		}
		n.drainReason = drained.Reason
		n.isFaulty = drained.Faulty
		n.since = fact.Time
		c.markChanged(n)
	}
	c.answers.remember(fact, answer{})
	return nil
}
