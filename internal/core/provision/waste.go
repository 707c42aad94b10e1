package provision

import (
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// largeFactor is how much more memory for each CPU makes a pool one of large memory.
const largeFactor = 2

// A Waste is why one pool is worse than another for a class. The worst is the greatest.
type Waste int

const (
	noWaste Waste = iota
	largeMemory
	namedResources
	idleGPUs
	laterAlternative
)

func (w Waste) String() string {
	return [...]string{
		largeMemory:      "its large memory would idle",
		namedResources:   "its named resources would idle",
		idleGPUs:         "its GPUs would idle",
		laterAlternative: "the tasks prefer another alternative",
	}[w]
}

// Better returns a pool that is to grow for a class instead of the given one, and why. It returns nil if there is none.
func (v View) Better(pool *Pool, class *sched.Class) (*Pool, Waste) {
	for _, other := range v.Pools {
		waste := wasteOver(pool.Shape, other.Shape, class)
		isWorse := waste > wasteOver(other.Shape, pool.Shape, class)
		if isWorse && v.canGrow(other) && v.couldServe(other, class) {
			return other, waste
		}
	}
	return nil, noWaste
}

// bestFor tells the classes for which a pool may grow.
func (v View) bestFor(pool *Pool) func(*sched.Class) bool {
	return func(class *sched.Class) bool {
		better, _ := v.Better(pool, class)
		return better == nil
	}
}

// wasteOver returns the worst that a class would waste of one shape and not of another.
func wasteOver(shape, other *Shape, class *sched.Class) Waste {
	need := class.WholeNeed()
	if as := class.On(shape.Offer); as != nil && !class.Spans() {
		for earlier := class.On(other.Offer); earlier != nil; earlier = earlier.Or {
			if earlier.Or == as {
				return laterAlternative
			}
		}
		need = as.Need
	}
	has, otherHas := shape.Known(), other.Known()
	isWasted := func(name string) bool { return has.Named[name] > 0 && need.Named[name]+otherHas.Named[name] == 0 }
	hasLargeMemory := has.MemoryMiB > otherHas.MemoryMiB && memoryPerCPU(has) >= largeFactor*memoryPerCPU(otherHas)
	switch {
	case has.MilliGPUs > 0 && need.MilliGPUs+otherHas.MilliGPUs == 0:
		return idleGPUs
	case slices.ContainsFunc(slices.Collect(maps.Keys(has.Named)), isWasted):
		return namedResources
	case hasLargeMemory && memoryPerCPU(need) < memoryPerCPU(otherHas):
		return largeMemory
	}
	return noWaste
}

// memoryPerCPU is 0 if either is not known.
func memoryPerCPU(a resource.Amount) float64 {
	if a.MilliCPUs == 0 {
		return 0
	}
	return float64(a.MemoryMiB) / float64(a.MilliCPUs)
}

// canGrow is true of a pool that may submit a pilot, or has one that has yet to start.
func (v View) canGrow(pool *Pool) bool {
	if pool.Spec.Paused || v.Now < pool.RetryAt {
		return false
	}
	hasFreeHost := len(pool.Spec.Hosts) == 0 || v.pilotsOf(pool) < len(pool.Spec.Hosts)
	return v.OpenPilots(pool) < int(pool.Spec.MaxPilots) && hasFreeHost || v.HasQueuedPilots(pool)
}

func (v View) pilotsOf(pool *Pool) (count int) {
	for _, p := range v.Pilots {
		if p.Pool == pool {
			count++
		}
	}
	return count
}

// HasQueuedPilots reports whether one of a pool's has yet to bring its first node.
func (v View) HasQueuedPilots(pool *Pool) bool {
	isQueued := func(p *Pilot) bool { return p.Pool == pool && p.Joined == 0 && v.bringsNodes(p) }
	return slices.ContainsFunc(v.Pilots, isQueued)
}

// couldServe is true for a gang only if the pool alone could hold it.
func (v View) couldServe(pool *Pool, class *sched.Class) bool {
	if class.Spans() {
		return couldHold(v.further(pool, int(pool.Spec.MaxPilots), class), class)
	}
	return pool.CanHold(class, v.Now)
}
