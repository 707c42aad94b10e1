package core

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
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
	if request.Undo {
		return c.undrain(request.Request, s.nodes)
	}
	drained := &pb.NodesDrained{Reason: cmp.Or(request.Reason, "drained by the user")}
	var remarks nodeRemarks
	for _, n := range s.nodes {
		response.Nodes = append(response.Nodes, n.name())
		if n.isDrained() {
			remarks.add(n, "was drained already, and the first reason stays: "+n.drainReason)
			continue
		}
		drained.Nodes = append(drained.Nodes, n.id)
		n.streak = streak{}
	}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_NodesDrained{NodesDrained: drained}})
	for _, n := range s.nodes {
		c.recallIfDraining(n)
	}
	response.Warnings = remarks.sentences()
	return response, nil
}

// undrain answers with only the nodes that it has changed. It fails if all are past changing.
func (c *Core) undrain(request string, nodes []*node) (*pb.DrainResponse, error) {
	response := &pb.DrainResponse{}
	undrained := &pb.NodesDrained{}
	var remarks nodeRemarks
	for _, n := range nodes {
		if n.isClosed() {
			remarks.add(n, "cannot be undrained: "+n.whyClosed())
			continue
		}
		n.streak = streak{}
		if n.isDrained() {
			undrained.Nodes = append(undrained.Nodes, n.id)
			response.Nodes = append(response.Nodes, n.name())
		}
	}
	response.Warnings = remarks.sentences()
	if !slices.ContainsFunc(nodes, func(n *node) bool { return !n.isClosed() }) {
		return nil, errors.New(strings.Join(response.Warnings, "\n"))
	}
	c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_NodesDrained{NodesDrained: undrained}})
	return response, nil
}

// nodeRemarks says a thing once of all the nodes of which it is true.
type nodeRemarks struct {
	inOrder []string
	names   map[string][]string
}

func (r *nodeRemarks) add(n *node, remark string) {
	if r.names == nil {
		r.names = map[string][]string{}
	}
	if r.names[remark] == nil {
		r.inOrder = append(r.inOrder, remark)
	}
	r.names[remark] = append(r.names[remark], n.name())
}

func (r *nodeRemarks) sentences() (list []string) {
	for _, remark := range r.inOrder {
		subject := "node "
		if len(r.names[remark]) > 1 {
			subject = "each of the nodes "
		}
		list = append(list, subject+text.Some(r.names[remark])+" "+remark)
	}
	return list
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
