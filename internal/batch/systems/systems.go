// Package systems lists the batch systems, and answers what concerns all of them.
package systems

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/cobalt"
	"github.com/muster-hpc/muster/internal/batch/local"
	"github.com/muster-hpc/muster/internal/batch/slurm"
	"github.com/muster-hpc/muster/internal/host"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/spec"
)

// Local is the system of a pilot that is just this machine.
var Local batch.System = local.System{}

var (
	schedulers = []batch.Scheduler{slurm.System{}}
	allocators = []batch.Allocator{slurm.System{}, cobalt.System{}}
)

// CheckAdoptable accepts the system of an allocation or machine that muster is started in.
func CheckAdoptable(name string) error {
	if slices.ContainsFunc(allocators, func(a batch.Allocator) bool { return a.Name() == name }) {
		return nil
	}
	_, err := Named(name)
	return err
}

// Names lists what --on takes.
func Names() []string {
	names := []string{Local.Name()}
	for _, scheduler := range schedulers {
		names = append(names, scheduler.Name())
	}
	return names
}

// Named returns a system.
func Named(name string) (batch.System, error) {
	if name == Local.Name() {
		return Local, nil
	}
	for _, scheduler := range schedulers {
		if scheduler.Name() == name {
			return scheduler, nil
		}
	}
	return nil, fmt.Errorf("this muster cannot submit pilots to %q: choose from %s", name, strings.Join(Names(), ", "))
}

// CheckPool returns a pool's system and what one of its nodes will offer, or the pool's first fault.
func CheckPool(pool *pb.PoolSpec) (batch.System, *pb.Resources, error) {
	if err := spec.CheckPool(pool); err != nil {
		return nil, nil, err
	}
	system, err := Named(pool.System)
	if err != nil {
		return nil, nil, err
	}
	expected, err := system.Expect(pool)
	return system, expected, err
}

// Current returns the allocation that this process is in, or nil.
func Current() batch.Allocation {
	for _, allocator := range allocators {
		if allocation := allocator.Current(); allocation != nil {
			return allocation
		}
	}
	return nil
}

// Installed returns the name of a batch system that jobs can be submitted to from here, or "".
func Installed() string {
	for _, scheduler := range schedulers {
		if scheduler.Installed() {
			return scheduler.Name()
		}
	}
	return ""
}

// Scope says what an environment variable describes.
func Scope(name string) batch.Scope {
	// MPI launchers set these under any batch system. Settings such as PMIX_MCA_* are the user's.
	if batch.HasPrefix(name, "PMI_", "PMIX_", "OMPI_COMM_WORLD_") && !batch.HasPrefix(name, "PMIX_MCA_", "PMIX_INSTALL_") {
		return batch.OfStep
	}
	for _, allocator := range allocators {
		if scope := allocator.Scope(name); scope != batch.Unrelated {
			return scope
		}
	}
	return batch.Unrelated
}

// Outside returns env without what describes the allocation or task that this process is in.
func Outside(env []string) []string {
	return batch.Without(env, func(name string) bool {
		return Scope(name) != batch.Unrelated || host.IsGPUVariable(name) || strings.HasPrefix(name, "MUSTER_")
	})
}
