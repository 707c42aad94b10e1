// Package systems lists the batch systems, and answers what concerns all of them.
package systems

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/cobalt"
	"github.com/muster-hpc/muster/internal/batch/flux"
	"github.com/muster-hpc/muster/internal/batch/gridengine"
	"github.com/muster-hpc/muster/internal/batch/htcondor"
	"github.com/muster-hpc/muster/internal/batch/kubernetes"
	"github.com/muster-hpc/muster/internal/batch/local"
	"github.com/muster-hpc/muster/internal/batch/lsf"
	"github.com/muster-hpc/muster/internal/batch/mesos"
	"github.com/muster-hpc/muster/internal/batch/pbs"
	"github.com/muster-hpc/muster/internal/batch/slurm"
	"github.com/muster-hpc/muster/internal/batch/ssh"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Local is the system of a pilot that is just this machine.
var Local batch.System = local.System{}

// all is where a new system is listed. Flux comes first, as it is started inside the others' jobs. Slurm comes before
// LSF and PBS, whose variables some Slurm sites set too.
var all = []batch.System{
	Local,
	flux.System{},
	slurm.System{},
	lsf.System{},
	pbs.System{},
	cobalt.System{},
	gridengine.System{},
	htcondor.System{},
	ssh.System{},
	kubernetes.System{},
	mesos.System{},
}

var allocators = implementing[batch.Allocator]()

// implementing lists the systems that implement an optional interface.
func implementing[T any]() (list []T) {
	for _, system := range all {
		if one, ok := system.(T); ok {
			list = append(list, one)
		}
	}
	return list
}

// All lists the systems.
func All() []batch.System { return all }

// Names lists what --on takes.
func Names() (names []string) {
	for _, system := range all {
		names = append(names, system.Name())
	}
	return names
}

// Named returns a system.
func Named(name string) (batch.System, error) {
	for _, system := range all {
		if system.Name() == name {
			return system, nil
		}
	}
	if hint := text.Suggest(name, Names()); hint != "" {
		return nil, fmt.Errorf("this muster cannot submit pilots to %q%s", name, hint)
	}
	return nil, fmt.Errorf("this muster cannot submit pilots to %q: choose from %s", name, strings.Join(Names(), ", "))
}

// Allocates reports whether a system's pilots are allocations, and not single hosts.
func Allocates(name string) bool {
	system, _ := Named(name)
	_, allocates := system.(batch.Allocator)
	return allocates
}

// Hosts returns those of a pool that has a list of them.
func Hosts(pool *pb.PoolSpec) []string {
	system, _ := Named(pool.System)
	if listed, ok := system.(batch.Listed); ok {
		return listed.Hosts(pool)
	}
	return nil
}

// DefaultMaxPilots is a pool's limit if the user gives none.
func DefaultMaxPilots(pool *pb.PoolSpec) uint32 {
	return max(1, pool.MinPilots, uint32(len(Hosts(pool))))
}

// CheckPool returns a pool's system and what one of its nodes will offer, or the pool's first fault.
// It fills in the default of MaxPilots.
func CheckPool(pool *pb.PoolSpec) (batch.System, *pb.Resources, error) {
	if pool != nil && pool.MaxPilots == 0 {
		pool.MaxPilots = DefaultMaxPilots(pool)
	}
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

// CheckInstalled accepts a system that this process can submit to.
func CheckInstalled(system batch.System) error {
	commanded, ok := system.(batch.Commanded)
	if !ok {
		return nil
	}
	command := commanded.SubmitCommand()
	if _, err := exec.LookPath(command); err != nil {
		return fmt.Errorf("the server cannot find %s on its PATH: run `muster up` where that works", command)
	}
	if probed, ok := system.(batch.Probed); ok {
		return probed.Probe()
	}
	return nil
}

// LoginCommand returns a submit command whose presence suggests a login node, or "".
func LoginCommand() string {
	for _, allocator := range allocators {
		if CheckInstalled(allocator.(batch.System)) == nil {
			return allocator.(batch.Commanded).SubmitCommand()
		}
	}
	return ""
}

// Installed lists the systems with queues and projects that this process may be able to submit to.
func Installed() (list []batch.System) {
	for _, charged := range implementing[batch.Charged]() {
		if system := charged.(batch.System); CheckInstalled(system) == nil {
			list = append(list, system)
		}
	}
	return list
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

// Here returns this host's part of the allocation that this process is in, if it has one.
func Here(ctx context.Context) (batch.Part, bool) {
	if part, given := batch.GivenPart(); given {
		return part, true
	}
	if allocation := Current(); allocation != nil {
		return allocation.Here(ctx)
	}
	return batch.Part{}, false
}

// Scope says what an environment variable describes.
func Scope(name string) batch.Scope {
	// MPI launchers set these under any batch system. Settings such as PMIX_MCA_* are the user's.
	isFromMPI := batch.HasPrefix(name, "PMI_", "PMIX_", "OMPI_COMM_WORLD_")
	if isFromMPI && !batch.HasPrefix(name, "PMIX_MCA_", "PMIX_INSTALL_") {
		return batch.OfStep
	}
	for _, allocator := range allocators {
		if scope := allocator.Scope(name); scope != batch.Unrelated {
			return scope
		}
	}
	return batch.Unrelated
}

// SetByBatchSystem names the variables of an environment that look like the user's, and that a batch system has set.
func SetByBatchSystem(env map[string]string) (names []string) {
	for _, system := range implementing[batch.VariableSetter]() {
		names = append(names, system.SetByBatchSystem(env)...)
	}
	return names
}

// Outside returns env without what describes the allocation or task that this process is in.
func Outside(env []string) []string {
	return batch.Without(env, func(name string) bool {
		return Scope(name) != batch.Unrelated || resource.IsGPUVariable(name) || strings.HasPrefix(name, "MUSTER_")
	})
}
