package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/provision"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// checkFit says why no node or pool can ever hold the class's tasks. The words stay the same for as long as the cause
// does, so that a follower can tell when there is news.
func (c *Core) checkFit(class *class) error {
	switch {
	case class.Pool != "" && c.settings.Temporary:
		return errors.New("--pool needs the workspace's own server: run `muster up` first")
	case class.Pool != "" && c.pools[class.Pool] == nil:
		return c.noSuchPool(class.Pool)
	case c.expectsNodes(class):
		return nil
	}
	if err := c.checkRequirement(class); err != nil {
		return err
	}
	if class.Spans() {
		return c.checkGangFits(class)
	}
	return c.checkTaskFits(class)
}

// expectsNodes reports whether an allocation has been adopted whose nodes, of unknown size, have yet to join.
func (c *Core) expectsNodes(class *class) bool {
	isExpected := func(p *pilot) bool { return p.isAdopted() && !p.hasEnded() && !p.hasHadNodes() && c.controls(p) }
	return class.Pool == "" && slices.ContainsFunc(c.openPilots, isExpected)
}

func (c *Core) checkRequirement(class *class) error {
	if class.Requirement == nil {
		return nil
	}
	var refused []classad.Ad
	for _, n := range c.liveNodes {
		if !c.controls(n.pilot) || !class.AllowsPool(n.poolName()) {
			continue
		}
		if c.meetsRequirement(n, class) {
			return nil
		}
		refused = append(refused, n.snapshot.Ad())
	}
	for _, pool := range c.usablePools() {
		if pool.IsOpenTo(&class.Class, c.now) {
			return nil
		}
		if class.AllowsPool(pool.name()) {
			refused = append(refused, pool.FutureAds(c.now)...)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	why := class.Requirement.WhyNone(slices.Values(refused), "node", c.clock())
	return errors.New("its --require cannot be met by any node or pool: " + why)
}

func (c *Core) checkTaskFits(class *class) error {
	best := c.bestNode(class)
	if best != nil && c.suits(best, class) || len(c.poolsFor(class)) > 0 {
		return nil
	}
	for _, n := range c.liveNodes {
		if n.isDrained() && n.offOrder() == nil && c.suits(n, class) {
			return fmt.Errorf("the nodes that could hold it are drained, %s among them (%s): "+
				"`muster undrain` lets them take work", n.name(), n.drainReason)
		}
	}
	var lacks reasonList
	if best != nil {
		lacks.add(fmt.Sprintf("on node %s it %s", best.name(), cmp.Or(shortfall(best.offer, class), lackOfTime(class))))
	}
	for _, pool := range c.usablePools() {
		if pool.IsOpenTo(&class.Class, c.now) {
			lacks.add(fmt.Sprintf("in pool %s it %s", pool.name(), lackOf(pool.Shape, class)))
		}
	}
	if len(lacks) == 0 {
		return c.noNodes()
	}
	return fmt.Errorf("no node or pool can hold the task: %s. Ask for less, or for nodes that have more",
		strings.Join(lacks, "; "))
}

// bestNode returns a node that suits the class, or else the largest of those open to it, or nil.
func (c *Core) bestNode(class *class) (best *node) {
	for _, n := range c.liveNodes {
		if !c.isOpen(n) || !class.AllowsPool(n.poolName()) || !c.meetsRequirement(n, class) {
			continue
		}
		if c.suits(n, class) {
			return n
		}
		if best == nil || n.isLargerThan(best) {
			best = n
		}
	}
	return best
}

func (n *node) isLargerThan(other *node) bool {
	return n.offer.Fits(other.offer) > 0 && other.offer.Fits(n.offer) == 0
}

func lackOf(shape *provision.Shape, class *class) string {
	if !shape.HasTimeFor(&class.Class) {
		return lackOfTime(class)
	}
	return shortfall(shape.Offer, class)
}

// shortfall says what each of a class's alternatives lacks. It is "" if one fits.
func shortfall(offer resource.Amount, class *class) string {
	if class.On(offer) != nil {
		return ""
	}
	var lacks []string
	for need := range class.Needs() {
		lacks = append(lacks, offer.Shortfall(need))
	}
	return strings.Join(lacks, ", or else ")
}

func lackOfTime(class *class) string {
	switch {
	case class.Lead > class.MinTime:
		return fmt.Sprintf("needs over %s of time left (--signal), has less", units.FormatTime(class.Lead))
	case class.MinTime == 0:
		return "cannot start, as the pilot is about to end"
	}
	return fmt.Sprintf("needs %s of time left (--min-time), has less", units.FormatTime(class.MinTime))
}

func (c *Core) checkGangFits(class *class) error {
	supply := c.supplyView().SupplyFor(&class.Class)
	switch {
	case supply.IsEnough:
		return nil
	case supply.Nodes+len(supply.Pools) > 0:
		return fmt.Errorf("the gang does not fit: it needs %s, and can have %s. "+
			"Ask for less, such as a fraction of a CPU for each member, or for more nodes", class.Gang, describeSupply(supply))
	case class.MinTime > 0 && c.hasMachines():
		return errors.New("no node or pool can hold the gang: it " + lackOfTime(class))
	}
	return c.noNodes()
}

func describeSupply(supply provision.Supply) string {
	var sources []string
	if supply.Nodes > 0 {
		sources = append(sources, fmt.Sprintf("%s with up to %s", text.Count(supply.Nodes, "node"), supply.Largest))
	}
	for _, pool := range supply.Pools {
		nodes := text.Count(pool.Spec.MaxPilots*pool.Spec.Nodes, "node")
		source := fmt.Sprintf("pool %s, with at most %s (--nodes times --max-pilots)", pool.Spec.Name, nodes)
		if known := pool.Shape.Known(); known.MilliCPUs > 0 {
			source += " of " + known.String()
		}
		sources = append(sources, source)
	}
	return strings.Join(sources, "; and ")
}

func (c *Core) hasMachines() bool { return len(c.liveNodes)+len(c.pools) > 0 }

func (c *Core) noNodes() error {
	if c.settings.Temporary {
		return errors.New("no nodes are left")
	}
	return errors.New("there are no nodes and no pools: add some with `muster up --here` or `muster pool add`")
}
