package taskenv

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
)

// Base is the environment that all of a job's tasks on one node start from.
type Base struct {
	// names are sorted, and list has NAME=VALUE in the same order.
	names, list []string
	path        string
	// defaults are those that all of its tasks have.
	defaults []string
}

func newBase(variables Variables) *Base {
	base := &Base{names: slices.Sorted(maps.Keys(variables)), path: variables["PATH"]}
	for _, name := range base.names {
		base.list = append(base.list, name+"="+variables[name])
	}
	return base
}

// WithoutAllocation returns the base of a task that is not to know of the batch job that it is in.
func (b *Base) WithoutAllocation() *Base {
	variables := Parse(b.list)
	maps.DeleteFunc(variables, func(name, _ string) bool { return systems.Scope(name) != batch.Unrelated })
	return newBase(variables)
}

// submitFolders name the folder from which a batch job was submitted.
var submitFolders = []string{"SLURM_SUBMIT_DIR", "PBS_O_WORKDIR", "SGE_O_WORKDIR", "LS_SUBCWD"}

// SubmittedFrom returns the base of a job in a pool. Ported scripts start with a cd to where they were submitted, and
// the pilot's folder is not that.
func (b *Base) SubmittedFrom(folder string) *Base {
	own := *b
	for _, name := range submitFolders {
		if i, found := slices.BinarySearch(b.names, name); found {
			own.list = slices.Clone(own.list)
			own.list[i] = name + "=" + folder
		}
	}
	return &own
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

// Task returns the base with muster's own variables and then the user's on top, and the PATH that results. It is called
// for each task, so it builds no map.
func (b *Base) Task(layers Layers) (env []string, path string) {
	threadCount := strconv.FormatInt(max(1, layers.MilliCPUs/units.Milli), 10)
	defaults := slices.Concat([]string{threads + "=" + threadCount}, b.defaults, layers.Defaults)
	defaults = slices.DeleteFunc(defaults, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		value, _ := b.Lookup(name)
		return value != ""
	})
	top := layers.Own
	top = append(top, CPUs+"="+units.FormatMilli(layers.MilliCPUs), chosen+"="+strings.Join(defaults, " "))
	top = append(top, defaults...)
	top = append(top, layers.User...)

	// One more variable is added when the process starts.
	env = make([]string, 0, len(b.list)+len(top)+1)
	env = append(env, b.list...)
	path = b.path
	for _, variable := range top {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" {
			path = value
		}
		if i, found := b.indexIn(env, name); found {
			env[i] = variable
		} else {
			env = append(env, variable)
		}
	}
	return env, path
}

// indexIn finds a variable in a list that starts with the base's.
func (b *Base) indexIn(env []string, name string) (index int, found bool) {
	if i, found := slices.BinarySearch(b.names, name); found {
		return i, true
	}
	for i := len(b.list); i < len(env); i++ {
		if rest, found := strings.CutPrefix(env[i], name); found && strings.HasPrefix(rest, "=") {
			return i, true
		}
	}
	return 0, false
}
