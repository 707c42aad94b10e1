// Package taskenv builds a task's environment, and reads it back when muster runs inside a task.
//
// The layers, lowest first: the submitter's variables; the changes that the pool's set-up made; what describes the
// node; muster's own; --env.
package taskenv

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// Muster's variables in a task.
const (
	Job     = "MUSTER_JOB"
	Index   = "MUSTER_INDEX"
	Attempt = "MUSTER_ATTEMPT"
	Item    = "MUSTER_ITEM"
	Node    = "MUSTER_NODE"
	CPUs    = "MUSTER_CPUS"
	// Memory is in MiB, and is set only for a task that asked for some.
	Memory = "MUSTER_MEM"
	// Alternative is set only for a task that has some: 0 for its own needs, and 1 for its first --or.
	Alternative = "MUSTER_ALTERNATIVE"

	// Sandbox names a folder whose new files an interpreter has to send to its script.
	Sandbox = "MUSTER_SANDBOX"
	// These are set only in a gang.
	Role     = "MUSTER_ROLE"
	Rank     = "MUSTER_RANK"
	Size     = "MUSTER_SIZE"
	Address  = "MUSTER_ADDRESS"
	Port     = "MUSTER_PORT"
	HostFile = "MUSTER_HOSTFILE"
	Scratch  = "MUSTER_SCRATCH"

	threads = "OMP_NUM_THREADS"
	// chosen lists the defaults that were used, so that a job submitted from the task can tell them from the user's.
	chosen = "MUSTER_CHOSEN"
)

var (
	// identity says which task a process is. No task inherits these.
	identity = []string{
		Job, Index, Attempt, Item, Node, CPUs, Memory, Alternative,
		Role, Rank, Size, Address, Port, HostFile, Scratch, Sandbox, chosen, "MUSTER_MARK",
		"RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TF_CONFIG",
	}
	// shellState changes in any script.
	shellState = []string{"_", "PWD", "OLDPWD", "SHLVL"}
)

// belongsToOneTask is true of a variable that muster sets anew for each.
func belongsToOneTask(name string) bool {
	return slices.Contains(identity, name) || resource.IsGPUVariable(name)
}

// Passes reports whether one process of a task can hand a NAME=VALUE to another.
func Passes(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return !belongsToOneTask(name) && !slices.Contains(shellState, name)
}

// OfGangs lists the variables that only a gang's members have, beside those of frameworks.
func OfGangs() []string { return []string{Role, Rank, Size, Address, Port, HostFile} }

// Variables is an environment.
type Variables map[string]string

// Parse reads a list of NAME=VALUE.
func Parse(list []string) Variables {
	variables := Variables{}
	for _, variable := range list {
		if name, value, ok := strings.Cut(variable, "="); ok {
			variables[name] = value
		}
	}
	return variables
}

// Enclosing returns the job of the task that this process is part of, and that task's resources. job is 0 outside one.
func Enclosing() (job uint32, grant resource.Grant) {
	number, _ := strconv.ParseUint(os.Getenv(Job), 10, 32)
	cpus, _ := units.ParseAmount(os.Getenv(CPUs))
	memory, _ := units.ParseSize(os.Getenv(Memory))
	if number == 0 || cpus == 0 {
		return 0, grant
	}
	return uint32(number), resource.Grant{By: "the enclosing task", MilliCPUs: units.ToMilli(cpus), MemoryMiB: memory}
}

// ForScript turns a task's variables into those of a batch script, which has an allocation of its own.
func (v Variables) ForScript(threadCount int) {
	defaults := Parse(strings.Fields(v[chosen]))
	maps.DeleteFunc(v, func(name, value string) bool {
		// Jobs share nodes, so Open MPI must still not bind the ranks of each to the same cores.
		hidesAllocation := defaults[name] == value && name != threads && !strings.HasSuffix(name, "_binding_policy")
		isOfOuterJob := systems.Scope(name) != batch.Unrelated && name != "SLURM_TMPDIR"
		return value != "" && hidesAllocation || isOfOuterJob || slices.Contains(OfGangs(), name)
	})
	v.SetThreads(threadCount)
}

// SetThreads changes the number that muster has chosen, and leaves the user's.
func (v Variables) SetThreads(count int) {
	old, next := threads+"="+v[threads], strconv.Itoa(count)
	defaults := strings.Fields(v[chosen])
	if i := slices.Index(defaults, old); i >= 0 {
		defaults[i] = threads + "=" + next
		v[threads], v[chosen] = next, strings.Join(defaults, " ")
	}
}

// MoveHere gives variables from a process of the same task, perhaps on another node, what describes this one's place.
func (v Variables) MoveHere(own Variables) {
	isOfPlace := func(name string) bool {
		return strings.HasPrefix(name, "MUSTER_") && name != chosen || resource.IsGPUVariable(name) ||
			slices.Contains(hostNames, name) || slices.Contains(localFolders, name) && !isFolder(v[name])
	}
	maps.DeleteFunc(v, func(name, _ string) bool { return isOfPlace(name) })
	for name, value := range own {
		if isOfPlace(name) {
			v[name] = value
		}
	}
}

// List returns NAME=VALUE, in the order of the names.
func (v Variables) List() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}
