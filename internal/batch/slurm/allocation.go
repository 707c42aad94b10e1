package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func (System) Scope(name string) batch.Scope {
	switch name {
	case "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_TIME_FORMAT":
		return batch.Unrelated
	case "SLURM_JOBID", "SLURM_NODELIST", "SLURM_CLUSTER_NAME", "SLURM_TMPDIR", "SLURMD_NODENAME":
		return batch.OfAllocation
	}
	switch {
	case batch.HasPrefix(name, "SLURM_JOB_", "SLURM_ARRAY_", "SLURM_SUBMIT_"):
		return batch.OfAllocation
	case batch.HasPrefix(name, "SLURM_", "SLURMD_", "SRUN_", "SBATCH_MEM_BIND"):
		return batch.OfStep
	}
	return batch.Unrelated
}

const hetSize = "SLURM_HET_SIZE"

type allocation struct{ id string }

var _ batch.Repeating = allocation{}

func (System) Current() batch.Allocation {
	if id := cmp.Or(os.Getenv("SLURM_JOB_ID"), os.Getenv("SLURM_JOBID")); id != "" {
		return allocation{id}
	}
	return nil
}

func (allocation) System() string { return System{}.Name() }
func (a allocation) ID() string   { return a.id }

// A component is one of the jobs of a heterogeneous allocation, or the only job of any other.
type component struct {
	id    string
	nodes int
	// suffix ends the names of its own variables.
	suffix string
}

func (a allocation) components() (all []component) {
	for group := range envNumber(hetSize) {
		suffix := fmt.Sprint("_HET_GROUP_", group)
		if id := os.Getenv("SLURM_JOB_ID" + suffix); id != "" {
			all = append(all, component{id, int(max(1, envNumber("SLURM_JOB_NUM_NODES"+suffix))), suffix})
		}
	}
	if all != nil {
		return all
	}
	return []component{{id: a.id, nodes: int(max(1, cmp.Or(envNumber("SLURM_JOB_NUM_NODES"), envNumber("SLURM_NNODES"))))}}
}

func (a allocation) Nodes() (nodes int, _ error) {
	for _, c := range a.components() {
		nodes += c.nodes
	}
	return nodes, nil
}

func (allocation) Copies() int { return int(envNumber("SLURM_STEP_NUM_TASKS")) }

func envNumber(variable string) int64 {
	n, _ := strconv.ParseInt(os.Getenv(variable), 10, 64)
	return n
}

// withoutStepVariables drops those of the job's own task layout, which Slurm's commands would take for options.
func withoutStepVariables() []string {
	return batch.Without(os.Environ(), func(name string) bool { return System{}.Scope(name) == batch.OfStep })
}

func (a allocation) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	for group, c := range a.components() {
		t := c.terms(ctx)
		// From 24.11 a site may have one process's overrun end the whole step. Earlier releases pass over the variable.
		env := append(withoutStepVariables(), termsVariable+"="+t.encode(), "SLURM_OOM_KILL_STEP=0")
		command := []string{
			"srun", "--ntasks-per-node=1",
			// The step has all of the job's resources, and still lets tasks start steps of their own.
			"--overlap", "--whole", "--mem=0", "--cpu-bind=none",
			// One node's end is not the end of the others.
			"--no-kill", "--kill-on-bad-exit=0", "--wait=0",
			"--mpi=none", "--export=ALL", "--input=all", "--quiet",
		}
		if c.suffix != "" {
			env = append(env, hetSize+"="+os.Getenv(hetSize))
			command = append(command, fmt.Sprint("--het-group=", group))
		}
		for _, step := range t.steps(c.nodes) {
			launchers = append(launchers, batch.Launcher{Words: slices.Concat(command, step, words), Env: env})
		}
	}
	return launchers, nil
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	name := os.Getenv("SLURMD_NODENAME")
	cpus := envNumber("SLURM_CPUS_ON_NODE")
	if name == "" && cpus == 0 {
		return batch.Part{}, false
	}
	t, isGiven := givenTerms()
	if !isGiven {
		t = component{id: a.id}.terms(ctx)
	}
	memory := t.memoryOf(name, cpus, envNumber("SLURM_GPUS_ON_NODE"))
	part := batch.Part{Name: name, Grant: resource.Grant{By: "Slurm", MilliCPUs: cpus * units.Milli, MemoryMiB: memory}}
	if t.Ends != 0 {
		part.Ends = time.Unix(t.Ends, 0)
	}
	return part, true
}
