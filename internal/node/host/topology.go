package host

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/node/runqueue"
)

const (
	nodeCPUsFile = "sys/devices/system/node/node%s/cpulist"
	// Newer kernels also call this file core_cpus_list, and keep the old name.
	siblingsFile = "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list"
)

// ReadTopology groups the given CPUs into domains and cores, and places no GPU. A NUMA node with none of them, such as
// one that is only memory, makes no domain. The CPUs that no NUMA node lists make one together.
func ReadTopology(root fs.FS, cpus []int) *runqueue.Topology {
	topology := &runqueue.Topology{}
	addDomain := func(cpus []int) {
		if len(cpus) > 0 {
			topology.Domains = append(topology.Domains, runqueue.Domain{Cores: readCores(root, cpus)})
		}
	}
	files, _ := fs.Glob(root, fmt.Sprintf(nodeCPUsFile, "[0-9]*"))
	for _, file := range files {
		var listed []int
		listed, cpus = readCPUList(root, file).divide(cpus)
		addDomain(listed)
	}
	addDomain(cpus)
	slices.SortFunc(topology.Domains, func(a, b runqueue.Domain) int { return a.Cores[0][0] - b.Cores[0][0] })
	return topology
}

// readCores makes a core of its own of each CPU whose siblings are unknown.
func readCores(root fs.FS, cpus []int) (cores [][]int) {
	for len(cpus) > 0 {
		first := cpus[0]
		var siblings []int
		siblings, cpus = readCPUList(root, fmt.Sprintf(siblingsFile, first)).divide(cpus[1:])
		cores = append(cores, append([]int{first}, siblings...))
	}
	return cores
}

// A cpuList is the kernel's way to write a set of CPUs, such as "0-3,8".
type cpuList []cpuRange

type cpuRange struct{ first, last int }

// readCPUList returns an empty list for a file that is missing or makes no sense.
func readCPUList(root fs.FS, file string) (list cpuList) {
	for span := range strings.SplitSeq(readLine(root, file), ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil {
			return nil
		}
		list = append(list, cpuRange{first, last})
	}
	return list
}

func (l cpuList) has(cpu int) bool {
	for _, span := range l {
		if span.first <= cpu && cpu <= span.last {
			return true
		}
	}
	return false
}

func (l cpuList) divide(cpus []int) (listed, others []int) {
	for _, cpu := range cpus {
		if l.has(cpu) {
			listed = append(listed, cpu)
		} else {
			others = append(others, cpu)
		}
	}
	return listed, others
}

// readLine returns "" for a file that it cannot read.
func readLine(root fs.FS, file string) string {
	data, _ := fs.ReadFile(root, file)
	return strings.TrimSpace(string(data))
}
