package resource

import (
	"slices"

	"github.com/muster-hpc/muster/internal/base/units"
)

// GPUs has the thousandths that are free on each of a node's devices. A fraction cannot be pieced together from
// two, so the sum does not say what fits. The agent books by it, and the server foresees the agent's choice.
type GPUs []int64

// FreeGPUs returns the whole devices in an amount.
func FreeGPUs(milli int64) GPUs {
	return slices.Repeat(GPUs{units.Milli}, int(max(0, milli)/units.Milli))
}

// Fits returns how many times a need, a fraction of one device or whole ones, fits.
func (g GPUs) Fits(milli int64) int {
	if milli == 0 {
		return Unlimited
	}
	parts := 0
	for _, free := range g {
		parts += int(free / min(milli, units.Milli))
	}
	return parts / units.Whole(milli)
}

// Take books a need that fits, and returns its devices. It picks the fullest, so that whole ones stay free.
func (g GPUs) Take(milli int64) (devices []int) {
	each := min(milli, units.Milli)
	for range units.Whole(milli) {
		best := -1
		for i, free := range g {
			isFuller := best < 0 || free < g[best]
			if free >= each && isFuller {
				best = i
			}
		}
		g[best] -= each
		devices = append(devices, best)
	}
	return devices
}

// Choices returns the devices that are as full as those that Take would pick. Whichever of them a need gets, the same
// amounts stay free, so what the server has foreseen still holds.
func (g GPUs) Choices(milli int64) (devices []int) {
	if milli == 0 {
		return nil
	}
	for i, free := range g {
		switch {
		case free < min(milli, units.Milli):
		case len(devices) == 0 || free < g[devices[0]]:
			devices = append(devices[:0], i)
		case free == g[devices[0]]:
			devices = append(devices, i)
		}
	}
	return devices
}

// TakeFrom books a need on devices that the caller has picked from its Choices.
func (g GPUs) TakeFrom(milli int64, devices []int) {
	for _, i := range devices {
		g[i] -= min(milli, units.Milli)
	}
}

// Release undoes Take or TakeFrom.
func (g GPUs) Release(milli int64, devices []int) {
	for _, i := range devices {
		g[i] += min(milli, units.Milli)
	}
}
