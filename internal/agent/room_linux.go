package agent

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/host"
	"github.com/muster-hpc/muster/internal/resource"
	"github.com/muster-hpc/muster/internal/units"
)

// room is what the node has free. The server counts amounts; which GPUs and CPUs a task gets is chosen here.
type room struct {
	free resource.Amount
	gpus []*device[string]
	cpus []*device[int]
}

// A device is one GPU or CPU, and the thousandths of it that are booked.
type device[ID any] struct {
	id     ID
	booked int64
}

type booking struct {
	need resource.Amount
	gpus []*device[string]
	cpus []*device[int]
}

func newRoom(share host.Share) *room {
	return &room{free: share.Resources, gpus: devices(share.GPUs), cpus: devices(share.CPUs)}
}

func devices[ID any](ids []ID) []*device[ID] {
	list := make([]*device[ID], len(ids))
	for i, id := range ids {
		list[i] = &device[ID]{id: id}
	}
	return list
}

func ids[ID any](list []*device[ID]) []ID {
	var ids []ID
	for _, d := range list {
		ids = append(ids, d.id)
	}
	return ids
}

func (r *room) book(need resource.Amount, pin bool) (booking, bool) {
	b := booking{need: need}
	if r.free.Fits(need) == 0 {
		return b, false
	}
	if count := units.Whole(need.MilliGPUs); count > 0 {
		// The fullest that has room, so that fractions leave whole devices free.
		b.gpus = slices.DeleteFunc(slices.Clone(r.gpus), func(d *device[string]) bool { return d.booked+min(need.MilliGPUs, units.Milli) > units.Milli })
		if len(b.gpus) < count {
			return b, false
		}
		slices.SortStableFunc(b.gpus, func(x, y *device[string]) int { return cmp.Compare(y.booked, x.booked) })
		b.gpus = b.gpus[:count]
	}
	if pin {
		b.cpus = slices.Clone(r.cpus)
		slices.SortStableFunc(b.cpus, func(x, y *device[int]) int { return cmp.Compare(x.booked, y.booked) })
		b.cpus = b.cpus[:min(units.Whole(need.MilliCPUs), len(b.cpus))]
	}
	r.account(b, 1)
	return b, true
}

func (r *room) release(b booking) { r.account(b, -1) }

func (r *room) account(b booking, sign int) {
	r.free = r.free.Plus(-sign, b.need)
	for _, gpu := range b.gpus {
		gpu.booked += int64(sign) * min(b.need.MilliGPUs, units.Milli)
	}
	for _, cpu := range b.cpus {
		cpu.booked += int64(sign) * min(b.need.MilliCPUs, units.Milli)
	}
}
