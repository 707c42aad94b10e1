package runqueue

import (
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A Booking is the room that one task, or one member of a gang, holds.
type Booking struct {
	Need resource.Amount
	// GPUs are positions in the node's list of devices.
	GPUs []int
	// CPUs are the kernel's numbers of those that it is pinned to, if it is.
	CPUs []int
}

// room is what a node has free, down to which GPUs and CPUs.
type room struct {
	free resource.Amount
	gpus resource.GPUs
	// topology is as given to New.
	topology func() *Topology
	// pinned has the thousandths of each CPU that pinned tasks hold.
	pinned map[int]int64
}

func newRoom(offer resource.Amount, topology func() *Topology) room {
	return room{free: offer, gpus: resource.FreeGPUs(offer.MilliGPUs), topology: topology, pinned: map[int]int64{}}
}

func (r *room) book(need resource.Amount, pin bool) (b Booking, fits bool) {
	if r.free.Fits(need) == 0 || r.gpus.Fits(need.MilliGPUs) == 0 {
		return Booking{}, false
	}
	if pin && r.topology != nil {
		topology := r.topology()
		if topology == nil {
			return Booking{}, false
		}
		b = r.choose(topology, need)
		r.gpus.TakeFrom(need.MilliGPUs, b.GPUs)
	} else {
		b = Booking{Need: need, GPUs: r.gpus.Take(need.MilliGPUs)}
	}
	r.account(b, +1)
	return b, true
}

func (r *room) release(b Booking) {
	r.gpus.Release(b.Need.MilliGPUs, b.GPUs)
	r.account(b, -1)
}

// account adds a booking to what is in use if sign is +1, and takes it off if sign is -1.
func (r *room) account(b Booking, sign int) {
	r.free = r.free.Plus(-sign, b.Need)
	for _, cpu := range b.CPUs {
		r.pinned[cpu] += int64(sign) * min(b.Need.MilliCPUs, units.Milli)
	}
}
