package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A selection is nodes that the user has chosen. All that it gives must hold.
type selection struct {
	*pb.Selection
	filter *attribute.Filter
	nodes  []*node
	// candidates are the nodes that the filter has seen.
	candidates []*node
}

func (c *Core) choose(wanted *pb.Selection) (s selection, err error) {
	s.Selection = wanted
	if len(wanted.GetNodes()) == 0 && wanted.GetConstraint() == "" && wanted.GetPool() == "" && !wanted.GetAll() {
		return s, errors.New("nothing is selected: name nodes, or use -c, --pool or --all")
	}
	if s.Pool != "" && c.pools[s.Pool] == nil && !slices.ContainsFunc(c.liveNodes, func(n *node) bool { return n.poolName() == s.Pool }) {
		return s, c.noSuchPool(s.Pool)
	}
	if s.Constraint != "" {
		if s.filter, err = attribute.Parse(s.Constraint); err != nil {
			return s, err
		}
	}
	var names []string
	for _, n := range c.liveNodes {
		names = append(names, n.info.GetName())
		if (len(s.Nodes) > 0 && !slices.Contains(s.Nodes, n.info.GetName())) || s.Pool != "" && s.Pool != n.poolName() {
			continue
		}
		if s.candidates = append(s.candidates, n); s.filter == nil || s.filter.Matches(s.filter.Node(n.view()), c.clock()) {
			s.nodes = append(s.nodes, n)
		}
	}
	if s.filter != nil && s.filter.TimedOut() {
		return s, attribute.ErrSlowPattern
	}
	for _, name := range s.Nodes {
		if !slices.Contains(names, name) {
			return s, fmt.Errorf("there is no node %q%s", name, cmp.Or(text.Suggest(name, names), ": `muster nodes` lists them"))
		}
	}
	return s, nil
}

func (c *Core) nothingMatches(s selection) error {
	if s.filter == nil || len(s.candidates) == 0 {
		return errors.New("there are no such nodes: `muster nodes` lists them")
	}
	adOf := func(n *node) classad.Ad { return s.filter.Node(n.view()) }
	return errors.New(attribute.Explain(s.filter, s.candidates, adOf, "node", c.clock()))
}

// Drain keeps new tasks off nodes, or lets them on again.
func (c *Core) Drain(request *pb.DrainRequest) (*pb.DrainResponse, error) {
	response := &pb.DrainResponse{}
	if _, repeated := c.answers[request.Request]; repeated {
		return response, nil
	}
	s, err := c.choose(request.Selection)
	if err == nil && len(s.nodes) == 0 {
		err = c.nothingMatches(s)
	}
	if err != nil {
		return nil, err
	}
	drained := &pb.NodesDrained{}
	if !request.Undo {
		drained.Reason = cmp.Or(request.Reason, "drained by the user")
	}
	for _, n := range s.nodes {
		if request.Undo && n.offOrder() != nil {
			response.Warnings = append(response.Warnings, fmt.Sprintf("node %s has been turned off, which cannot be undone", n.info.GetName()))
			continue
		}
		drained.Nodes, response.Nodes = append(drained.Nodes, n.id), append(response.Nodes, n.info.GetName())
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
	c.emit(&pb.Fact{Kind: &pb.Fact_NodesDrained{NodesDrained: &pb.NodesDrained{Nodes: []uint32{n.id}, Reason: reason, Faulty: true}}})
	c.recallIfDraining(n)
}

func (c *Core) recallIfDraining(n *node) {
	if !n.draining() {
		return
	}
	for _, slots := range n.heldWhere(func(task taskKey, g *group) bool { return g.job.stateOf(task.slot) == waiting }).List() {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Recall{Recall: slots}})
	}
}

func (c *Core) applyNodesDrained(fact *pb.Fact, drained *pb.NodesDrained) error {
	for _, id := range drained.Nodes {
		n, err := numbered(c.nodes, "node", id)
		if err != nil {
			return err
		}
		n.drained, n.faulty, n.since = drained.Reason, drained.Faulty, fact.Time
		c.markChanged(n)
	}
	c.remember(fact, answer{})
	return nil
}

// allDrained says so if only drained nodes could hold the class's tasks, or returns "".
func (c *Core) allDrained(class *class) string {
	for _, n := range c.liveNodes {
		if n.drained != "" && n.offOrder() == nil && c.suits(n, class) {
			return fmt.Sprintf("the nodes that could hold it are drained, %s among them (%s): `muster undrain` lets them take work",
				n.info.GetName(), n.drained)
		}
	}
	return ""
}

func (n *node) faultWarning() string {
	return fmt.Sprintf("node %s has been drained: %s", n.info.GetName(), n.drained)
}
