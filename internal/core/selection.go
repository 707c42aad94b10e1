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
	numbers    allowed[uint32]
	handles    allowed[string]
}

// allowed is a set of values. An empty one allows all.
type allowed[T comparable] map[T]bool

func allowing[T comparable](values []T) allowed[T] {
	set := allowed[T]{}
	for _, value := range values {
		set[value] = true
	}
	return set
}

func (a allowed[T]) allows(value T) bool { return len(a) == 0 || a[value] }

func (s selection) namesNodes() bool            { return len(s.GetNodes())+len(s.GetNumbers()) > 0 }
func (s selection) isPinned() bool              { return len(s.GetNumbers())+len(s.GetHandles()) > 0 }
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
	names := allowing(s.Nodes)
	s.numbers, s.handles = allowing(s.Numbers), allowing(s.Handles)
	for _, n := range c.liveNodes {
		isNamed := names.allows(n.name()) && s.numbers.allows(n.id) && s.handles.allows(n.unit().handle())
		if !isNamed || !s.allowsPool(n.poolName()) {
			continue
		}
		s.candidates = append(s.candidates, n)
		if s.filter == nil || s.filter.Matches(s.filter.Node(c.nodeWithNote(n)), c.clock()) {
			s.nodes = append(s.nodes, n)
		}
	}
	if s.filter != nil && s.filter.TimedOut() {
		return s, attribute.ErrSlowPattern
	}
	if len(s.nodes) > 0 {
		return s, c.checkAttributes(s.filter)
	}
	return s, nil
}

// checkAttributes refuses a name that no node has ever had, and no pool gives: `rak =!= 7` would select all nodes. It
// takes a nil filter.
func (c *Core) checkAttributes(filter *attribute.Filter) error {
	if filter == nil {
		return nil
	}
	check := filter.NameCheck()
	check.See(filter.AnyNode())
	for _, pool := range c.poolsInOrder() {
		check.See(attribute.OfQueuedPilot(pool.Spec, 0))
	}
	for _, n := range slices.Backward(c.nodes) {
		if check.IsSettled() {
			break
		}
		check.See(filter.Node(n.view()))
	}
	if fault := check.Fault("node"); fault != "" {
		return errors.New(fault)
	}
	return nil
}

func (c *Core) checkSelection(s selection) error {
	if !s.namesNodes() && !s.isPinned() && s.GetConstraint() == "" && s.GetPool() == "" && !s.GetAll() {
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
	if s.isPinned() && len(s.candidates) == 0 {
		return errors.New("what was chosen has gone meanwhile, so nothing has been changed")
	}
	if s.filter == nil || len(s.candidates) == 0 {
		return errors.New("there are no such nodes: `muster nodes` lists them")
	}
	adOf := func(n *node) classad.Ad { return s.filter.Node(c.nodeWithNote(n)) }
	return errors.New(attribute.Explain(s.filter, s.candidates, adOf, "node", c.clock()))
}
