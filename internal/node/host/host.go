// Package host works out what this node was given and how it is laid out, and reads how busy it is.
package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// Machine is where the facts come from.
type Machine struct {
	// Root is "/" except in tests.
	Root string
	// CPUs is the affinity mask.
	CPUs      []int
	LookupEnv func(string) (string, bool)
	// Access says why this process could not open a device, if it could not.
	Access func(path string) error
}

// Share is what the node can offer.
type Share struct {
	Resources resource.Amount
	CPUs      []int
	// GPUs are ids as the node's own variables spell them.
	GPUs []string
	// GPUVariable is the one that names a task's GPUs.
	GPUVariable string
	// gpuList has what else is known of them.
	gpuList gpuList
	// Limits says what bounds each resource.
	Limits []string
}

// A bound is one limit on a resource.
type bound struct {
	amount int64
	source string
}

const asAskedFor = "as asked for"

// tightest ignores bounds of 0. What the user asked for stands above all, so that a node can be overcommitted.
func tightest(asked int64, bounds ...bound) bound {
	if asked > 0 {
		return bound{asked, asAskedFor}
	}
	var least bound
	for _, b := range bounds {
		isTighter := least.amount == 0 || b.amount < least.amount
		if b.amount > 0 && isTighter {
			least = b
		}
	}
	return least
}

// Share returns the least of what the machine, its cgroups and the grant allow, except where settings say otherwise.
func (m Machine) Share(grant resource.Grant, settings resource.Amount) Share {
	quota, memoryLimit := cgroup.Limits(m.Root)
	granted := "granted by " + grant.By
	cpus := tightest(settings.MilliCPUs,
		bound{int64(len(m.CPUs)) * units.Milli, "the affinity mask"},
		bound{quota, "the cgroup's quota"},
		bound{grant.MilliCPUs, granted},
	)
	memory := tightest(settings.MemoryMiB,
		bound{m.totalMemoryMiB(), "the machine's memory"},
		bound{memoryLimit, "the cgroup's limit"},
		bound{grant.MemoryMiB, granted},
	)
	gpus := m.gpus(grant, units.Whole(settings.MilliGPUs))
	share := Share{
		Resources: resource.Amount{
			MilliCPUs: cpus.amount,
			MilliGPUs: int64(len(gpus.ids)) * units.Milli,
			MemoryMiB: memory.amount,
			Named:     settings.Named,
		},
		CPUs:        m.CPUs,
		GPUs:        gpus.ids,
		GPUVariable: gpus.variable,
		gpuList:     gpus,
		Limits: []string{
			fmt.Sprintf("CPUs: %s (%s)", units.FormatMilli(cpus.amount), cpus.source),
			fmt.Sprintf("memory: %s (%s)", units.FormatSize(memory.amount), memory.source),
		},
	}
	if gpus.source != "" {
		share.Limits = append(share.Limits, fmt.Sprintf("GPUs: %d (%s)", len(gpus.ids), gpus.source))
	}
	return share
}

func (m Machine) totalMemoryMiB() int64 {
	data, _ := os.ReadFile(filepath.Join(m.Root, "proc/meminfo"))
	var kib int64
	_, total, _ := strings.Cut(string(data), "MemTotal:")
	_, _ = fmt.Sscan(total, &kib)
	return kib / 1024
}
