// Package resource does arithmetic on what nodes offer and tasks need.
package resource

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Unlimited is what Fits returns for a need of nothing.
const Unlimited = math.MaxInt32

// Amount is a value: no method changes it. What is left after subtracting may be negative.
type Amount struct {
	MilliCPUs, MilliGPUs, MemoryMiB int64
	Named                           map[string]int64
}

// From reads stored resources.
func From(r *pb.Resources) Amount {
	return Amount{r.GetMilliCpus(), r.GetMilliGpus(), r.GetMemoryMib(), r.GetNamed()}
}

// Proto returns the amount for storing.
func (a Amount) Proto() *pb.Resources {
	return &pb.Resources{MilliCpus: a.MilliCPUs, MilliGpus: a.MilliGPUs, MemoryMib: a.MemoryMiB, Named: a.Named}
}

// Plus adds n times b; n may be negative.
func (a Amount) Plus(n int, b Amount) Amount {
	a.MilliCPUs += int64(n) * b.MilliCPUs
	a.MilliGPUs += int64(n) * b.MilliGPUs
	a.MemoryMiB += int64(n) * b.MemoryMiB
	return a.combineNamed(b, func(have, other int64) int64 { return have + int64(n)*other })
}

// Max takes the larger of each resource.
func (a Amount) Max(b Amount) Amount {
	a.MilliCPUs = max(a.MilliCPUs, b.MilliCPUs)
	a.MilliGPUs = max(a.MilliGPUs, b.MilliGPUs)
	a.MemoryMiB = max(a.MemoryMiB, b.MemoryMiB)
	return a.combineNamed(b, func(have, other int64) int64 { return max(have, other) })
}

// AtLeastZero raises what is negative.
func (a Amount) AtLeastZero() Amount {
	return a.Max(Amount{}).combineNamed(a, func(have, _ int64) int64 { return max(0, have) })
}

func (a Amount) combineNamed(b Amount, combine func(have, other int64) int64) Amount {
	if len(b.Named) == 0 {
		return a
	}
	named := make(map[string]int64, len(a.Named))
	maps.Copy(named, a.Named)
	for name, other := range b.Named {
		named[name] = combine(named[name], other)
	}
	a.Named = named
	return a
}

// Equal takes a named resource that is missing as different from one of which there is none.
func (a Amount) Equal(b Amount) bool {
	return a.MilliCPUs == b.MilliCPUs && a.MilliGPUs == b.MilliGPUs && a.MemoryMiB == b.MemoryMiB &&
		maps.Equal(a.Named, b.Named)
}

// ShareOf is the largest fraction that a has of any resource in a total.
func (a Amount) ShareOf(total Amount) float64 {
	part := func(have, all int64) float64 { return float64(have) / float64(max(1, all)) }
	share := max(
		part(a.MilliCPUs, total.MilliCPUs),
		part(a.MilliGPUs, total.MilliGPUs),
		part(a.MemoryMiB, total.MemoryMiB),
	)
	if len(a.Named) > 0 {
		for name, count := range a.Named {
			share = max(share, part(count, total.Named[name]))
		}
	}
	return share
}

// Fits returns how many times need fits in a.
func (a Amount) Fits(need Amount) int {
	n := min(times(a.MilliCPUs, need.MilliCPUs), times(a.MilliGPUs, need.MilliGPUs), times(a.MemoryMiB, need.MemoryMiB))
	if n > 0 && len(need.Named) > 0 {
		for name, count := range need.Named {
			n = min(n, times(a.Named[name], count))
		}
	}
	return n
}

// Capacity is Fits for a whole node, where a fraction of a GPU cannot be pieced together from two devices.
func (a Amount) Capacity(need Amount) int {
	n := a.Fits(need)
	if need.MilliGPUs > 0 && need.MilliGPUs < units.Milli {
		n = min(n, int(a.MilliGPUs/units.Milli*(units.Milli/need.MilliGPUs)))
	}
	return n
}

// times returns how often need fits in have.
func times(have, need int64) int {
	switch {
	case need <= 0:
		return Unlimited
	case have < need:
		return 0
	}
	return int(min(have/need, Unlimited))
}

// Shortfall names the first resource of which a has less than need, as "needs 8 CPUs, has 2". It is "" if need fits.
func (a Amount) Shortfall(need Amount) string {
	switch {
	case times(a.MilliCPUs, need.MilliCPUs) == 0:
		return fmt.Sprintf("needs %s, has %s", countMilli(need.MilliCPUs, "CPU"), units.FormatMilli(a.MilliCPUs))
	case times(a.MilliGPUs, need.MilliGPUs) == 0:
		return fmt.Sprintf("needs %s, has %s", countMilli(need.MilliGPUs, "GPU"), units.FormatMilli(a.MilliGPUs))
	case times(a.MemoryMiB, need.MemoryMiB) == 0:
		return fmt.Sprintf("needs %s of memory, has %s", units.FormatSize(need.MemoryMiB), units.FormatSize(a.MemoryMiB))
	}
	for _, name := range slices.Sorted(maps.Keys(need.Named)) {
		if times(a.Named[name], need.Named[name]) == 0 {
			return fmt.Sprintf("needs %d of resource %s, has %d", need.Named[name], name, a.Named[name])
		}
	}
	return ""
}

func (a Amount) String() string {
	parts := []string{countMilli(a.MilliCPUs, "CPU")}
	if a.MilliGPUs > 0 {
		parts = append(parts, countMilli(a.MilliGPUs, "GPU"))
	}
	if a.MemoryMiB > 0 {
		parts = append(parts, units.FormatSize(a.MemoryMiB))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Named)) {
		parts = append(parts, fmt.Sprintf("%s=%d", name, a.Named[name]))
	}
	return strings.Join(parts, ", ")
}

func countMilli(milli int64, noun string) string {
	if milli != units.Milli {
		noun += "s"
	}
	return units.FormatMilli(milli) + " " + noun
}
