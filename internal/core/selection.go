package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A selection is nodes that the user has chosen. All that it gives must hold.
type selection struct {
	*pb.Selection
	// filter is nil without a constraint. candidates are the nodes that it has seen.
	filter     *attribute.Filter
	candidates []*node
	nodes      []*node
}

func (s selection) namesNodes() bool            { return len(s.GetNodes()) > 0 }
func (s selection) allowsPool(name string) bool { return s.Pool == "" || s.Pool == name }

func (c *Core) selectNodes(wanted *pb.Selection) (s selection, err error) {
	s.Selection = wanted
	if err := c.checkSelection(s); err != nil {
		return s, err
	}
	if s.Constraint != "" {
		if s.filter, err = attribute.Parse(s.Constraint); err != nil {
			return s, err
		}
	}
	for _, n := range c.liveNodes {
		isNamed := !s.namesNodes() || slices.Contains(s.Nodes, n.name())
		if !isNamed || !s.allowsPool(n.poolName()) {
			continue
		}
		s.candidates = append(s.candidates, n)
		if s.filter == nil || s.filter.Matches(s.filter.Node(n.view()), c.clock()) {
			s.nodes = append(s.nodes, n)
		}
	}
	if s.filter != nil && s.filter.TimedOut() {
		return s, attribute.ErrSlowPattern
	}
	return s, nil
}

func (c *Core) checkSelection(s selection) error {
	if !s.namesNodes() && s.GetConstraint() == "" && s.GetPool() == "" && !s.GetAll() {
		return errors.New("nothing is selected: name nodes, or use -c, --pool or --all")
	}
	// A removed pool may still have nodes.
	isInPool := func(n *node) bool { return n.poolName() == s.Pool }
	if s.Pool != "" && c.pools[s.Pool] == nil && !slices.ContainsFunc(c.liveNodes, isInPool) {
		return c.noSuchPool(s.Pool)
	}
	for _, name := range s.Nodes {
		if !c.nodeNames[name] {
			hint := text.Suggest(name, slices.Sorted(maps.Keys(c.nodeNames)))
			return fmt.Errorf("there is no node %q%s", name, cmp.Or(hint, ": `muster nodes` lists them"))
		}
	}
	return nil
}

func (c *Core) nothingMatches(s selection) error {
	if s.filter == nil || len(s.candidates) == 0 {
		return errors.New("there are no such nodes: `muster nodes` lists them")
	}
	adOf := func(n *node) classad.Ad { return s.filter.Node(n.view()) }
	return errors.New(attribute.Explain(s.filter, s.candidates, adOf, "node", c.clock()))
}
