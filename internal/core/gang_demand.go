package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// mostGangsForeseen bounds how many waiting gangs of a class one review finds nodes for.
const mostGangsForeseen = 256

// A prospect is a node that a gang could have: one that has joined, one that a pilot will bring, or one that a pool
// could ask for.
type prospect struct {
	node  *node
	pilot *pilot
	pool  *pool
	offer resource.Amount
}

func (c *Core) prospects(class *class) (list []prospect) {
	for _, n := range c.liveNodes {
		if c.controls(n.pilot) && !n.draining() && c.admits(n, class) {
			list = append(list, prospect{node: n, pilot: n.pilot, offer: n.offer})
		}
	}
	for _, p := range c.currentPilots() {
		if p.pool != nil && p.off == nil && c.stillComing(p) && c.opens(p.pool, p.shape, class) {
			list = append(list, slices.Repeat([]prospect{{pilot: p, offer: p.shape.offer}}, p.awaited())...)
		}
	}
	return list
}

// opens reports whether nodes of that pool and shape would admit the class, whatever its needs.
func (c *Core) opens(pool *pool, s *shape, class *class) bool {
	return !c.settings.Temporary && !pool.removed && s.timeLeft() > class.leastTime(s.timeLeft()) && c.offers(pool, s, class)
}

// further lists the nodes of so many more pilots of a pool, as far as one gang could use them.
func (c *Core) further(pool *pool, pilots int, class *class) []prospect {
	if !c.opens(pool, pool.shape, class) {
		return nil
	}
	return slices.Repeat([]prospect{{pool: pool, offer: pool.shape.offer}}, max(0, min(pilots*int(pool.spec.Nodes), class.gang.Size())))
}

func emptyRooms(list []prospect) []gang.Room {
	empty := make([]gang.Room, len(list))
	for i, p := range list {
		empty[i] = gang.Empty(p.offer)
	}
	return empty
}

// gangDemand is what waiting gangs want of the pools.
type gangDemand struct {
	grow map[*pool]bool
	// replace has idle pilots that keep their pool from getting one that a gang could use.
	replace map[*pilot]bool
	// promised is what the gangs that were reviewed so far will take, of each node or of each pilot's nodes to come.
	promised map[any]resource.Amount
}

// reviewGangs also keeps the pilots that waiting gangs count on.
func (c *Core) reviewGangs() gangDemand {
	d := gangDemand{map[*pool]bool{}, map[*pilot]bool{}, map[any]resource.Amount{}}
	for _, class := range c.active {
		if !class.spans() || class.head() == nil {
			continue
		}
		present := c.prospects(class)
		// A pool that has just failed is counted on only if the others will not do.
		list := c.withFurther(present, class, func(p *pool) bool { return c.now >= p.retryAt() })
		if class.gang.Plan(emptyRooms(list)) == nil {
			list = c.withFurther(present, class, func(*pool) bool { return true })
		}
		if class.gang.Plan(emptyRooms(list)) == nil {
			c.replaceFor(class, list, d)
		} else {
			c.foresee(class, list, len(present), d)
		}
	}
	return d
}

func (c *Core) withFurther(present []prospect, class *class, usable func(*pool) bool) []prospect {
	list := slices.Clip(present)
	for _, pool := range c.poolsInOrder() {
		if _, open := c.countPilots(pool); !pool.spec.Paused && usable(pool) {
			list = append(list, c.further(pool, int(pool.spec.MaxPilots)-open, class)...)
		}
	}
	return list
}

// replaceFor finds the pilots that have lost a node or run short of time, if fresh ones would let the gang run.
func (c *Core) replaceFor(class *class, list []prospect, d gangDemand) {
	useful := map[*pilot]int{}
	for _, p := range list {
		useful[p.pilot]++
	}
	worn := slices.DeleteFunc(c.currentPilots(), func(p *pilot) bool {
		return p.pool == nil || p.pool.spec.Paused || p.ready() == 0 || !c.opens(p.pool, p.pool.shape, class) ||
			useful[p] >= int(p.pool.spec.Nodes) && p.shape == p.pool.shape
	})
	list = slices.DeleteFunc(slices.Clone(list), func(p prospect) bool { return slices.Contains(worn, p.pilot) })
	for _, p := range worn {
		list = append(list, c.further(p.pool, 1, class)...)
	}
	if class.gang.Plan(emptyRooms(list)) != nil {
		for _, p := range worn {
			d.replace[p] = true
		}
	}
}

// foresee plans the class's gangs on the first so many prospects, until one needs the others.
func (c *Core) foresee(class *class, list []prospect, present int, d gangDemand) {
	type comingNode struct {
		pilot  *pilot
		number int
	}
	free, keys, coming := emptyRooms(list), make([]any, present), map[*pilot]int{}
	for i, p := range list[:present] {
		var used resource.Amount
		if keys[i] = p.node; p.node != nil {
			used, _ = p.node.used()
		} else {
			keys[i], coming[p.pilot] = comingNode{p.pilot, coming[p.pilot]}, coming[p.pilot]+1
		}
		free[i] = gang.Empty(p.offer.Plus(-1, used).Plus(-1, d.promised[keys[i]]))
	}
	for range class.backlog(mostGangsForeseen) {
		parts := class.gang.Plan(free[:present])
		last := parts == nil
		if last {
			// It takes new nodes where there are any, and else waits for busy ones.
			if parts = class.gang.Plan(free); parts == nil {
				parts = class.gang.Plan(emptyRooms(list))
			}
		}
		for _, part := range parts {
			p := list[part.Room]
			if p.pool != nil {
				d.grow[p.pool] = true
				continue
			}
			if p.pilot != nil {
				p.pilot.idleSince = c.now
			}
			free[part.Room], _ = class.gang.Take(free[part.Room], part.Counts)
			d.promised[keys[part.Room]] = d.promised[keys[part.Room]].Plus(1, class.gang.Need(part.Counts))
		}
		if last {
			return
		}
	}
}

// unfitGang is unfit for a gang, which may take nodes from several pilots and pools.
func (c *Core) unfitGang(class *class) string {
	shape, list := class.gang, c.prospects(class)
	if shape.Plan(emptyRooms(list)) != nil {
		return ""
	}
	list = slices.DeleteFunc(list, func(p prospect) bool { return p.pilot != nil && p.pilot.pool != nil })
	var have []string
	if len(list) > 0 {
		largest := resource.Amount{}
		for _, p := range list {
			largest = largest.Max(p.offer)
		}
		have = append(have, fmt.Sprintf("%s with up to %s", text.Count(len(list), "node"), largest))
	}
	for _, pool := range c.poolsInOrder() {
		if further := c.further(pool, int(pool.spec.MaxPilots), class); further != nil {
			list = append(list, further...)
			have = append(have, fmt.Sprintf("pool %s, with at most %s (--nodes times --max-pilots)%s",
				pool.spec.Name, text.Count(pool.spec.MaxPilots*pool.spec.Nodes, "node"), pool.shape.describe()))
		}
	}
	switch {
	case shape.Plan(emptyRooms(list)) != nil || c.expectsNodes(class):
		return ""
	case len(have) > 0:
		return fmt.Sprintf("the gang does not fit: it needs %s, and can have %s. Ask for less, such as a fraction of a CPU "+
			"for each member, or for more nodes", shape, strings.Join(have, "; and "))
	case class.minTime > 0 && len(c.liveNodes)+len(c.pools) > 0:
		return "no node or pool can hold the gang: it " + lackOfTime(class)
	}
	return c.noNodes()
}
