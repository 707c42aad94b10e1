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
	identity = []string{
		Job, Index, Attempt, Item, Node, CPUs, Memory, Role, Rank, Size, Address, Port, HostFile, Scratch, Sandbox, chosen, "MUSTER_MARK",
		"RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TF_CONFIG",
	}
	hostNames    = []string{"HOSTNAME", "HOST"}
	localFolders = []string{"TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"}
	// shellState changes in any script.
	shellState = []string{"_", "PWD", "OLDPWD", "SHLVL"}
)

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

// Site is the part of tasks' environments that comes from their node.
type Site struct {
	// Agent is the agent's own environment. BeforeSetup is what it was before the set-up ran, or nil.
	Agent, BeforeSetup Variables
	Host               string
	// Home, if set, stands in for a HOME that the node lacks.
	Home string
}

// Base is the environment that all of a job's tasks on one node start from.
type Base struct {
	names, list []string
	path        string
}

// Base merges the layers that are the same for all of a job's tasks.
func (s Site) Base(submitted []string) *Base {
	variables := Parse(submitted)
	for name, value := range Parse(strings.Fields(variables[chosen])) {
		if variables[name] == value {
			delete(variables, name)
		}
	}
	for _, name := range systems.SetByBatchSystem(variables) {
		delete(variables, name)
	}
	maps.DeleteFunc(variables, func(name, value string) bool {
		return systems.Scope(name) != batch.Unrelated || slices.Contains(localFolders, name) && !isFolder(value)
	})
	s.applySetup(variables)
	s.describeNode(variables)
	maps.DeleteFunc(variables, func(name, _ string) bool {
		return slices.Contains(identity, name) || strings.HasPrefix(name, "MUSTER_COLUMN_") || resource.IsGPUVariable(name)
	})
	return newBase(variables)
}

func newBase(variables Variables) *Base {
	base := &Base{names: slices.Sorted(maps.Keys(variables)), path: variables["PATH"]}
	for _, name := range base.names {
		base.list = append(base.list, name+"="+variables[name])
	}
	return base
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (s Site) applySetup(variables Variables) {
	if s.BeforeSetup == nil {
		return
	}
	for name := range s.BeforeSetup {
		if _, kept := s.Agent[name]; !kept && !slices.Contains(shellState, name) {
			delete(variables, name)
		}
	}
	for name, after := range s.Agent {
		switch before, was := s.BeforeSetup[name]; {
		case was && before == after || slices.Contains(shellState, name):
		case isPathList(name) && variables[name] != "":
			added := slices.DeleteFunc(strings.Split(after, ":"), func(entry string) bool {
				return entry == "" || slices.Contains(strings.Split(before, ":"), entry)
			})
			variables[name] = strings.Join(append(added, variables[name]), ":")
		default:
			variables[name] = after
		}
	}
}

// isPathList goes by name: CUDA_PATH and its like hold one folder, and must be replaced.
func isPathList(name string) bool {
	lists := []string{"LIBRARY_PATH", "INCLUDE_PATH", "PREFIX_PATH", "CONFIG_PATH", "MODULE_PATH", "LOAD_PATH", "_DIRS"}
	return strings.HasSuffix(name, "PATH") && !strings.HasSuffix(name, "_PATH") || name == "PERL5LIB" || name == "R_LIBS" ||
		slices.ContainsFunc(lists, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func (s Site) describeNode(variables Variables) {
	if home, set := variables["HOME"]; set && s.Home != "" && !isFolder(home) {
		variables["HOME"] = s.Home
	}
	for _, name := range hostNames {
		// Compilers from conda keep a target triple in HOST.
		if value, set := variables[name]; set && !strings.Contains(value, "-linux-") {
			variables[name] = s.Host
		}
	}
	for name, value := range s.Agent {
		if systems.Scope(name) == batch.OfAllocation || slices.Contains(localFolders, name) && isFolder(value) {
			variables[name] = value
		}
	}
}

// WithoutAllocation returns the base of a task that is not to know of the batch job that it is in.
func (b *Base) WithoutAllocation() *Base {
	variables := Parse(b.list)
	maps.DeleteFunc(variables, func(name, _ string) bool { return systems.Scope(name) != batch.Unrelated })
	return newBase(variables)
}

// Passes reports whether one process of a task can hand a NAME=VALUE to another.
func Passes(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return !slices.Contains(identity, name) && !slices.Contains(shellState, name) && !resource.IsGPUVariable(name)
}

// Lookup reads one variable.
func (b *Base) Lookup(name string) (value string, set bool) {
	if i, found := slices.BinarySearch(b.names, name); found {
		return b.list[i][len(name)+1:], true
	}
	return "", false
}

// Path is the PATH before any --env.
func (b *Base) Path() string { return b.path }

// Layers are what one task has on top of the base.
type Layers struct {
	MilliCPUs int64
	// Own may be appended to. Defaults give way to what the base has, and their values hold no spaces.
	Own, Defaults, User []string
}

// Task returns the base with muster's own variables and then the user's on top, and the PATH that results.
func (b *Base) Task(layers Layers) (env []string, path string) {
	defaults := append([]string{threads + "=" + strconv.FormatInt(max(1, layers.MilliCPUs/units.Milli), 10)}, layers.Defaults...)
	defaults = slices.DeleteFunc(defaults, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		value, _ := b.Lookup(name)
		return value != ""
	})
	top := append(layers.Own, CPUs+"="+units.FormatMilli(layers.MilliCPUs), chosen+"="+strings.Join(defaults, " ")) //nolint:gocritic // See Own.
	top = append(append(top, defaults...), layers.User...)
	// One more variable is added when the process starts.
	env, path = append(make([]string, 0, len(b.list)+len(top)+1), b.list...), b.path
	for _, variable := range top {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" {
			path = value
		}
		i, found := slices.BinarySearch(b.names, name)
		if !found {
			i = len(b.list) + slices.IndexFunc(env[len(b.list):], func(other string) bool { return strings.HasPrefix(other, name+"=") })
			found = i >= len(b.list)
		}
		if found {
			env[i] = variable
		} else {
			env = append(env, variable)
		}
	}
	return env, path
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
