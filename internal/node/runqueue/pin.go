package runqueue

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A Topology says which of a node's CPUs and GPUs are close to each other. It never decides whether a task fits, only
// what a pinned task gets. Each of these rules chooses among what those before it leave:
//
//  1. The least used CPUs, and the fullest GPUs that have room.
//  2. As few domains as possible for the CPUs, and as few as possible for the GPUs.
//  3. CPUs and GPUs in the same domain.
//  4. Cores that no other pinned task is on.
//  5. The domain with the fewest free CPUs, so that large tasks find whole domains.
type Topology struct {
	Domains []Domain
}

// A Domain is what the node may use of one NUMA node.
type Domain struct {
	// Cores has the kernel's numbers of each core's threads.
	Cores [][]int
	// GPUs are positions in the node's list of devices. One whose place is unknown is in no domain.
	GPUs []int
}

// A vacancy is what one task may choose from in one domain.
type vacancy struct {
	cores []vacantCore
	// cpus counts the threads of those cores, and idleCPUs those of the idle ones.
	cpus, idleCPUs int
	gpus           []int
	// freeGPUs counts the devices that are not full, whether or not the task may choose them.
	freeGPUs int
	// runsTask is set once the task is sure to get CPUs here.
	runsTask bool
}

// A vacantCore has the threads of a core that a task may choose. If those are all of them, the core is idle.
type vacantCore struct {
	threads []int
	idle    bool
}

// choose picks the CPUs and GPUs of a pinned task that fits, and books nothing. The task gets fewer CPUs than it needs
// on a node that offers more than it has.
func (r *room) choose(topology *Topology, need resource.Amount) Booking {
	cpuCount, gpuCount := units.Whole(need.MilliCPUs), units.Whole(need.MilliGPUs)
	vacancies, cpus := r.vacantCPUs(topology, cpuCount)
	vacancies = r.addVacantGPUs(vacancies, topology, need.MilliGPUs)

	missing := cpuCount - len(cpus)
	cpus = takeCores(cpus, chooseDomains(vacancies, missing, gpuCount), cpuCount)
	slices.Sort(cpus)
	return Booking{Need: need, CPUs: cpus, GPUs: chooseGPUs(vacancies, gpuCount)}
}

// vacantCPUs divides the count least used CPUs from the rest. Those that tie at the boundary are there to choose from,
// and the task is sure to get those that are used less. So with enough free CPUs, it chooses among all the free ones.
func (r *room) vacantCPUs(topology *Topology, count int) (vacancies []*vacancy, sure []int) {
	boundary := r.boundaryLoad(topology, count)
	var threads []int
	for _, domain := range topology.Domains {
		v := &vacancy{}
		for _, core := range domain.Cores {
			first := len(threads)
			for _, cpu := range core {
				switch load := r.pinned[cpu]; {
				case load < boundary:
					sure = append(sure, cpu)
					v.runsTask = true
				case load == boundary:
					threads = append(threads, cpu)
				}
			}
			v.addCore(threads[first:], len(core))
		}
		vacancies = append(vacancies, v)
	}
	return vacancies, sure
}

// boundaryLoad returns the load of the busiest among the count least used CPUs.
func (r *room) boundaryLoad(topology *Topology, count int) int64 {
	var loads []int64
	for _, domain := range topology.Domains {
		for _, core := range domain.Cores {
			for _, cpu := range core {
				loads = append(loads, r.pinned[cpu])
			}
		}
	}
	count = min(count, len(loads))
	if count == 0 {
		return 0
	}
	slices.Sort(loads)
	return loads[count-1]
}

func (v *vacancy) addCore(threads []int, size int) {
	if len(threads) == 0 {
		return
	}
	idle := len(threads) == size
	v.cores = append(v.cores, vacantCore{threads, idle})
	v.cpus += len(threads)
	if idle {
		v.idleCPUs += len(threads)
	}
}

// addVacantGPUs also appends a vacancy with no CPUs, for the devices whose place is unknown.
func (r *room) addVacantGPUs(vacancies []*vacancy, topology *Topology, milli int64) []*vacancy {
	choices := r.gpus.Choices(milli)
	unknown := &vacancy{}
	for device, free := range r.gpus {
		v := unknown
		for i, domain := range topology.Domains {
			if slices.Contains(domain.GPUs, device) {
				v = vacancies[i]
			}
		}
		if free > 0 {
			v.freeGPUs++
		}
		if slices.Contains(choices, device) {
			v.gpus = append(v.gpus, device)
		}
	}
	return append(vacancies, unknown)
}

// chooseDomains marks the domains that are to give a task so many more CPUs, and returns their cores.
func chooseDomains(vacancies []*vacancy, cpus, gpus int) (cores []vacantCore) {
	var others []*vacancy
	for _, v := range vacancies {
		if v.runsTask {
			cores = append(cores, v.cores...)
			cpus -= v.cpus
		} else {
			others = append(others, v)
		}
	}
	nearGPUs := func(v *vacancy) int { return min(len(v.gpus), gpus) }
	onBusyCores := func(v *vacancy) int { return max(0, min(v.cpus, cpus)-v.idleCPUs) }
	slices.SortStableFunc(others, func(a, b *vacancy) int {
		return cmp.Or(
			cmp.Compare(nearGPUs(b), nearGPUs(a)),
			cmp.Compare(onBusyCores(a), onBusyCores(b)),
			cmp.Compare(a.cpus, b.cpus),
			// The CPUs next to free GPUs are best kept for the tasks that will use those.
			cmp.Compare(a.freeGPUs, b.freeGPUs),
		)
	})
	for _, v := range fewest(others, cpus, func(v *vacancy) int { return v.cpus }) {
		v.runsTask = true
		cores = append(cores, v.cores...)
	}
	return cores
}

func chooseGPUs(vacancies []*vacancy, count int) (devices []int) {
	if count == 0 {
		return nil
	}
	ranked := slices.Clone(vacancies)
	slices.SortStableFunc(ranked, func(a, b *vacancy) int {
		return cmp.Or(trueFirst(a.runsTask, b.runsTask), cmp.Compare(len(a.gpus), len(b.gpus)))
	})
	for _, v := range fewest(ranked, count, func(v *vacancy) int { return len(v.gpus) }) {
		devices = append(devices, v.gpus...)
	}
	devices = devices[:count]
	slices.Sort(devices)
	return devices
}

// fewest returns as few vacancies as have the needed size together, or all that have any. Of several such sets, it
// returns the one whose members come earliest.
func fewest(ranked []*vacancy, needed int, size func(*vacancy) int) (chosen []*vacancy) {
	sizes := make([]int, len(ranked))
	for i, v := range ranked {
		sizes[i] = size(v)
	}
	for i, v := range ranked {
		if needed <= 0 {
			break
		}
		later := slices.Sorted(slices.Values(sizes[i+1:]))
		with, _ := countToCover(later, needed-sizes[i])
		without, canDoWithout := countToCover(later, needed)
		if sizes[i] > 0 && (with < without || !canDoWithout) {
			chosen = append(chosen, v)
			needed -= sizes[i]
		}
	}
	return chosen
}

// countToCover returns how many sizes it takes to add up to what is needed, and whether they do.
func countToCover(ascending []int, needed int) (count int, enough bool) {
	for _, size := range slices.Backward(ascending) {
		if needed <= 0 {
			break
		}
		needed -= size
		count++
	}
	return count, needed <= 0
}

// takeCores adds threads of the given cores to cpus, until it has count or there are no more.
func takeCores(cpus []int, cores []vacantCore, count int) []int {
	// Large cores go first, so that those of which the node has only a part are left for small tasks.
	slices.SortStableFunc(cores, func(a, b vacantCore) int { return cmp.Compare(len(b.threads), len(a.threads)) })
	rest := cores[:0]
	for _, core := range cores {
		if core.idle && len(cpus)+len(core.threads) <= count {
			cpus = append(cpus, core.threads...)
		} else {
			rest = append(rest, core)
		}
	}
	for len(cpus) < count && len(rest) > 0 {
		missing := count - len(cpus)
		best := bestCoreToSplit(rest, missing, len(cpus) == 0)
		threads := rest[best].threads
		cpus = append(cpus, threads[:min(missing, len(threads))]...)
		rest = slices.Delete(rest, best, best+1)
	}
	return cpus
}

// bestCoreToSplit returns the position of the core for what whole cores have left of a task. A task that is smaller
// than a core runs faster on an idle one. The odd threads of a larger task gain little from that, since its others
// share cores already, so they fill a core that is split anyway.
func bestCoreToSplit(cores []vacantCore, missing int, wantsIdle bool) (best int) {
	for i, core := range cores {
		other := cores[best]
		order := cmp.Or(
			cmp.Compare(min(len(other.threads), missing), min(len(core.threads), missing)),
			trueFirst(core.idle == wantsIdle, other.idle == wantsIdle),
			cmp.Compare(len(core.threads), len(other.threads)),
		)
		if order < 0 {
			best = i
		}
	}
	return best
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return +1
}
