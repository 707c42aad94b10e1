package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// limitsVariable carries the job's limits to the agents, so that a thousand nodes do not each ask the controller.
const limitsVariable = "SLURM_MUSTER_TERMS"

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

func (allocation) Nodes() (int, error) {
	return int(max(1, cmp.Or(envNumber("SLURM_JOB_NUM_NODES"), envNumber("SLURM_NNODES")))), nil
}

func (allocation) Copies() int { return int(envNumber("SLURM_STEP_NUM_TASKS")) }

func envNumber(variable string) int64 {
	n, _ := strconv.ParseInt(os.Getenv(variable), 10, 64)
	return n
}

// Spread drops the variables of the job's own task layout, which srun would take for options.
func (a allocation) Spread(ctx context.Context, words []string) ([]batch.Launcher, error) {
	nodes, err := a.Nodes()
	env := batch.Without(os.Environ(), func(name string) bool { return System{}.Scope(name) == batch.OfStep })
	l := a.limits(ctx)
	env = append(env, fmt.Sprintf("%s=%d %d %d", limitsVariable, l.ends, l.memoryPerNode, l.memoryPerCPU))
	command := []string{
		"srun", fmt.Sprintf("--nodes=%d", nodes), fmt.Sprintf("--ntasks=%d", nodes), "--ntasks-per-node=1",
		// The step has all of the job's resources, and still lets tasks start steps of their own.
		"--overlap", "--whole", "--mem=0", "--cpu-bind=none",
		// One node's end is not the end of the others.
		"--no-kill", "--kill-on-bad-exit=0", "--wait=0",
		"--mpi=none", "--export=ALL", "--input=all", "--quiet",
	}
	return []batch.Launcher{{Words: append(command, words...), Env: env}}, err
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	name := os.Getenv("SLURMD_NODENAME")
	cpus := envNumber("SLURM_CPUS_ON_NODE")
	if name == "" && cpus == 0 {
		return batch.Part{}, false
	}
	l := a.limits(ctx)
	part := batch.Part{Name: name, Grant: resource.Grant{
		By: "Slurm", MilliCPUs: cpus * units.Milli, MemoryMiB: cmp.Or(l.memoryPerNode, l.memoryPerCPU*cpus),
	}}
	if l.ends != 0 {
		part.Ends = time.Unix(l.ends, 0)
	}
	return part, true
}

// limits are when a job ends, in seconds since 1970, and its memory, in MiB. 0 is no limit, or not known.
type limits struct{ ends, memoryPerNode, memoryPerCPU int64 }

func (a allocation) limits(ctx context.Context) limits {
	var l limits
	if _, err := fmt.Sscan(os.Getenv(limitsVariable), &l.ends, &l.memoryPerNode, &l.memoryPerCPU); err == nil {
		return l
	}
	// Before 23.02 Slurm exports no end time, and it may not export the memory that a job gets by default.
	l = limits{envNumber("SLURM_JOB_END_TIME"), envNumber("SLURM_MEM_PER_NODE"), envNumber("SLURM_MEM_PER_CPU")}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	asked := time.Now()
	out, err := batch.Run(ctx, os.Environ(), "", "scontrol", "show", "job", "--oneliner", a.id)
	if err != nil {
		return l
	}
	return l.complete(out, asked)
}

// complete reads scontrol's description. It adds up durations, since a date would depend on the time zone. Words
// such as UNLIMITED, INVALID and Partition_Limit do not parse, and change nothing.
func (l limits) complete(description string, now time.Time) limits {
	fields := map[string]string{}
	for _, field := range strings.Fields(description) {
		if name, value, ok := strings.Cut(field, "="); ok {
			fields[name] = value
		}
	}
	if limit, err := units.ParseTime(fields["TimeLimit"]); err == nil && limit > 0 {
		used, _ := units.ParseTime(fields["RunTime"])
		l.ends = now.Add(limit - used).Unix()
	}
	if l.memoryPerNode == 0 && l.memoryPerCPU == 0 {
		l.memoryPerNode, _ = units.ParseSize(fields["MinMemoryNode"])
		l.memoryPerCPU, _ = units.ParseSize(fields["MinMemoryCPU"])
	}
	return l
}
