package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// GPUs, named resources and large memory are scarce. Tasks get the nodes that have the least of them, and on a node
// that has some free, those that need them go first.

// wealth is how much of what is scarce a node has. Its fields count in their order.
type wealth struct {
	hasGPUs, named int
	milliGPUs      int64
	// memoryTier grows by one as memory doubles, so that nodes that are much alike count as equal.
	memoryTier int
}

func wealthOf(offer resource.Amount) wealth {
	return wealth{
		hasGPUs:    int(min(offer.MilliGPUs, 1)),
		named:      len(offer.Named),
		milliGPUs:  offer.MilliGPUs,
		memoryTier: int(math.Round(math.Log2(float64(max(1, offer.MemoryMiB))))),
	}
}

func (a wealth) compare(b wealth) int {
	return cmp.Or(cmp.Compare(a.hasGPUs, b.hasGPUs), cmp.Compare(a.named, b.named),
		cmp.Compare(a.milliGPUs, b.milliGPUs), cmp.Compare(a.memoryTier, b.memoryTier))
}

// A kind is the nodes of one wealth, with the most that any of them offers.
type kind struct {
	wealth wealth
	offer  resource.Amount
}

func (s *Scheduler) noteKind(r *room) {
	for i := range s.kinds {
		if k := &s.kinds[i]; k.wealth == r.wealth {
			k.offer = k.offer.Max(r.Offer)
			return
		}
	}
	s.kinds = append(s.kinds, kind{r.wealth, r.Offer})
}

// largeMemory is the most that a node of a lower tier has. Tasks that need more have no choice.
func (s *Scheduler) largeMemory(r *room) int64 {
	most := int64(0)
	for _, k := range s.kinds {
		if k.wealth.memoryTier < r.wealth.memoryTier {
			most = max(most, k.offer.MemoryMiB)
		}
	}
	return cmp.Or(most, math.MaxInt64)
}

// usesScarce reports whether a class needs something scarce that is free on the node, and lacks nothing else but CPUs.
func (s *Scheduler) usesScarce(c *Class, r *room) bool {
	for need := range c.Needs() {
		isScarce := need.MilliGPUs > 0 || len(need.Named) > 0 || need.MemoryMiB > s.largeMemory(r)
		need.MilliCPUs = 0
		if isScarce && r.free.Fits(need) > 0 && r.gpus.Fits(need.MilliGPUs) > 0 {
			return true
		}
	}
	return false
}

// hasPlainerNodes is false where it cannot tell.
func (s *Scheduler) hasPlainerNodes(c *Class, r *room) bool {
	canHold := func(k kind) bool { return k.wealth.compare(r.wealth) < 0 && c.On(k.offer) != nil }
	return c.Pool == "" && c.Requirement == nil && c.Gang == nil && slices.ContainsFunc(s.kinds, canHold)
}

// firstFor returns the class that is first in line for a node, or nil.
func (p *pass) firstFor(r *room) (first *Class) {
	p.line.walk(func(s *span) bool { return s.mayFit(&r.Offer) }, func(c *Class) bool {
		if p.isFor(c, r) {
			first = c
		}
		return first == nil
	})
	if first == nil {
		return nil
	}
	return cmp.Or(p.needier(first, r), first)
}

// needier returns a class of the same priority that goes ahead of the first, as it needs what would idle, or nil.
func (p *pass) needier(first *Class, r *room) (found *Class) {
	hasDevices, large := r.free.MilliGPUs > 0 || len(r.free.Named) > 0, p.largeMemory(r)
	if !hasDevices && r.free.MemoryMiB <= large || p.usesScarce(first, r) {
		return nil
	}
	// A job that has nothing, and nowhere else to go, would starve.
	if first.rank.share <= 0 && !p.hasPlainerNodes(first, r) {
		return nil
	}
	mayUse := func(s *span) bool { return s.mayFit(&r.Offer) && (hasDevices && s.hasDevices || s.mostMemory > large) }
	p.line.walk(mayUse, func(c *Class) bool {
		if c.Priority == first.Priority && p.usesScarce(c, r) && p.isFor(c, r) {
			found = c
		}
		return found == nil && c.Priority >= first.Priority
	})
	return found
}

// onPlainest makes a plan on the least wasteful of some rooms, and adds the next kind until it has one.
func onPlainest(rooms []*room, plan func([]*room) []Place) []Place {
	for end := 1; end <= len(rooms); end++ {
		if end < len(rooms) && rooms[end].wealth == rooms[end-1].wealth {
			continue
		}
		if places := plan(rooms[:end]); places != nil {
			return places
		}
	}
	return nil
}
