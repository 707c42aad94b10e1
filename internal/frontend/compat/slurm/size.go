package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A size is what a job's options ask for. 0 is for what they do not say.
type size struct {
	nodes, mostNodes, ranks, ranksPerNode, cpusPerRank int
	cpusPerGPU, leastCPUs, ranksPerGPU                 int
	gpus, gpusPerNode, gpusPerRank                     int
	gpuType                                            string
	named                                              map[string]int64
	memory, memoryPerCPU, memoryPerGPU                 int64
	// wantsAllMemory is --mem=0.
	wantsAllMemory, isExclusive bool
}

func readSize(a *arguments) (*size, error) {
	s := &size{isExclusive: a.has("exclusive") && a.last("exclusive") != "user" && a.last("exclusive") != "mcs"}
	errCounts := a.counts(map[string]*int{
		"ntasks": &s.ranks, "cpus-per-task": &s.cpusPerRank, "cpus-per-gpu": &s.cpusPerGPU, "mincpus": &s.leastCPUs,
		"ntasks-per-node": &s.ranksPerNode, "ntasks-per-gpu": &s.ranksPerGPU,
	})
	if a.has("tasks-per-node") && errCounts == nil {
		s.ranksPerNode, errCounts = a.count("tasks-per-node")
	}
	return s, cmp.Or(errCounts, s.readNodes(a.last("nodes")), s.readGPUs(a), s.readMemory(a))
}

func (s *size) readNodes(written string) error {
	if written == "" {
		return nil
	}
	least, most, _ := strings.Cut(written, "-")
	nodes, errLeast := strconv.ParseUint(least, 10, 20)
	mostNodes, errMost := strconv.ParseUint(cmp.Or(most, least), 10, 20)
	if errLeast != nil || errMost != nil || nodes == 0 || mostNodes < nodes {
		return fmt.Errorf("--nodes=%s must be written like 2 or 2-4", written)
	}
	s.nodes, s.mostNodes = int(nodes), int(mostNodes)
	return nil
}

func (s *size) readGPUs(a *arguments) (err error) {
	counts := map[string]*int{"gpus": &s.gpus, "gpus-per-node": &s.gpusPerNode, "gpus-per-task": &s.gpusPerRank}
	for name, count := range counts {
		if a.last(name) == "" {
			continue
		}
		if *count, err = s.readTypedCount(a.last(name)); err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	}
	for _, request := range splitList(a.last("gres")) {
		name, rest, _ := strings.Cut(strings.TrimPrefix(request, "gres/"), ":")
		switch name {
		case "none":
		case "gpu":
			s.gpusPerNode, err = s.readTypedCount(rest)
		default:
			err = s.addNamed(name, cmp.Or(rest, "1"))
		}
		if err != nil {
			return fmt.Errorf("--gres: %w", err)
		}
	}
	return nil
}

// readTypedCount reads COUNT, TYPE:COUNT or TYPE.
func (s *size) readTypedCount(written string) (int, error) {
	kind, digits, hasBoth := strings.Cut(written, ":")
	if _, err := strconv.Atoi(kind); !hasBoth && err == nil {
		kind, digits = "", kind
	}
	count, err := strconv.ParseUint(cmp.Or(digits, "1"), 10, 20)
	isSecondType := kind != "" && s.gpuType != "" && kind != s.gpuType
	if err != nil || isSecondType {
		return 0, fmt.Errorf("%q must be written like 2 or a100:2, with one type of GPU", written)
	}
	s.gpuType = cmp.Or(kind, s.gpuType)
	return int(count), nil
}

func (s *size) addNamed(name, digits string) error {
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return fmt.Errorf("%s:%s must be written NAME:COUNT", name, digits)
	}
	if s.named == nil {
		s.named = map[string]int64{}
	}
	s.named[name] = int64(count)
	return nil
}

func (s *size) readMemory(a *arguments) (err error) {
	sizes := map[string]*int64{"mem": &s.memory, "mem-per-cpu": &s.memoryPerCPU, "mem-per-gpu": &s.memoryPerGPU}
	for name, mib := range sizes {
		if !a.has(name) {
			continue
		}
		if *mib, err = parseMiB(name, a.last(name)); err != nil {
			return err
		}
		s.wantsAllMemory = *mib == 0
	}
	return nil
}

// A layout is a size with its nodes chosen. Each gets the same.
type layout struct {
	nodes, ranks, cpusPerRank int
	need                      resource.Amount
	// isWholeNode is set if need has all of a node's CPUs.
	isWholeNode bool
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func (s *size) on(nodes int) layout {
	ranks := cmp.Or(s.ranks, nodes*s.ranksPerNode, s.ranksPerGPU*cmp.Or(s.gpus, nodes*s.gpusPerNode), nodes)
	if s.ranks == 0 && s.ranksPerNode == 0 && s.gpus > 0 && s.gpusPerRank > 0 {
		ranks = divideUp(s.gpus, s.gpusPerRank)
	}
	each := divideUp(ranks, nodes)
	gpus := max(s.gpusPerNode, divideUp(s.gpus, nodes), each*s.gpusPerRank)
	cpus := max(each*max(1, s.cpusPerRank), gpus*s.cpusPerGPU, s.leastCPUs)
	return layout{nodes: nodes, ranks: ranks, cpusPerRank: max(1, s.cpusPerRank), need: s.needOf(cpus, gpus)}
}

func (s *size) needOf(cpus, gpus int) resource.Amount {
	return resource.Amount{
		MilliCPUs: int64(cpus) * units.Milli, MilliGPUs: int64(gpus) * units.Milli, Named: s.named,
		MemoryMiB: s.memory + s.memoryPerCPU*int64(cpus) + s.memoryPerGPU*int64(gpus),
	}
}

// nodeRange is how many nodes the job may have.
func (s *size) nodeRange() (least, most int) {
	least = max(1, s.nodes)
	if s.ranks > 0 && s.ranksPerNode > 0 {
		least = max(least, divideUp(s.ranks, s.ranksPerNode))
	}
	most = cmp.Or(s.mostNodes, max(least, s.ranks))
	if s.ranks > 0 {
		// Slurm gives no node that would have no task.
		least, most = min(least, s.ranks), min(most, s.ranks)
	}
	return least, most
}

// needsOffers reports whether the layout depends on what the nodes have.
func (s *size) needsOffers() bool {
	least, most := s.nodeRange()
	return least < most || s.isExclusive || s.wantsAllMemory
}

// layOut takes the fewest nodes that will do, and of those the smallest. offers have 0 for what is not known.
func (s *size) layOut(offers []resource.Amount) (layout, error) {
	least, most := s.nodeRange()
	if least > most {
		return layout{}, errors.New("--ntasks is more than --ntasks-per-node allows on so many --nodes")
	}
	slices.SortFunc(offers, func(a, b resource.Amount) int {
		return cmp.Or(cmp.Compare(a.MilliGPUs, b.MilliGPUs), cmp.Compare(a.MilliCPUs, b.MilliCPUs),
			cmp.Compare(a.MemoryMiB, b.MemoryMiB))
	})
	offers = slices.CompactFunc(offers, resource.Amount.Equal)
	for nodes := least; nodes <= most && len(offers) > 0; nodes++ {
		l := s.on(nodes)
		for _, offer := range offers {
			offer.MemoryMiB = cmp.Or(offer.MemoryMiB, l.need.MemoryMiB)
			if offer.Fits(l.need) > 0 {
				return s.widen(l, offer), nil
			}
		}
	}
	isUnknown := func(offer resource.Amount) bool { return offer.MilliCPUs == 0 }
	if s.isExclusive && slices.ContainsFunc(offers, isUnknown) {
		return layout{}, errors.New("--exclusive needs to know how large a node is: give the pool its --cpus")
	}
	// The server says what it lacks.
	return s.on(least), nil
}

// widen gives a job all of a node that it asks for.
func (s *size) widen(l layout, offer resource.Amount) layout {
	if s.isExclusive {
		l.isWholeNode = offer.MilliCPUs%units.Milli == 0
		l.need = s.needOf(int(offer.MilliCPUs/units.Milli), int(offer.MilliGPUs/units.Milli))
		l.need.MemoryMiB = min(l.need.MemoryMiB, offer.MemoryMiB)
	}
	if s.wantsAllMemory {
		l.need.MemoryMiB = offer.MemoryMiB
	}
	return l
}
