package agent

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/host"
)

// room is what the node has free, down to which GPUs and CPUs.
type room struct {
	share host.Share
	free  resource.Amount
	gpus  resource.GPUs
	// pinned has the thousandths of each CPU that pinned tasks hold.
	pinned map[int]int64
}

type booking struct {
	need resource.Amount
	// gpus are positions in the node's list, and cpus are the kernel's numbers.
	gpus, cpus []int
}

func newRoom(share host.Share) *room {
	return &room{share, share.Resources, resource.FreeGPUs(share.Resources.MilliGPUs), map[int]int64{}}
}

func (r *room) book(need resource.Amount, pin bool) (booking, bool) {
	if r.free.Fits(need) == 0 || r.gpus.Fits(need.MilliGPUs) == 0 {
		return booking{}, false
	}
	b := booking{need: need, gpus: r.gpus.Take(need.MilliGPUs)}
	if pin {
		b.cpus = slices.Clone(r.share.CPUs)
		slices.SortStableFunc(b.cpus, func(x, y int) int { return cmp.Compare(r.pinned[x], r.pinned[y]) })
		b.cpus = b.cpus[:min(units.Whole(need.MilliCPUs), len(b.cpus))]
	}
	r.account(b, 1)
	return b, true
}

func (r *room) release(b booking) {
	r.gpus.Release(b.need.MilliGPUs, b.gpus)
	r.account(b, -1)
}

func (r *room) account(b booking, sign int) {
	r.free = r.free.Plus(-sign, b.need)
	for _, cpu := range b.cpus {
		r.pinned[cpu] += int64(sign) * min(b.need.MilliCPUs, units.Milli)
	}
}

// visibility returns the variables that show a task its GPUs.
func (r *room) visibility(gpus []int) []string { return r.share.Visibility(r.ids(gpus)) }

func (r *room) ids(gpus []int) (ids []string) {
	for _, i := range gpus {
		ids = append(ids, r.share.GPUs[i])
	}
	return ids
}
