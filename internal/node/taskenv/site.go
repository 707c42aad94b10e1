package taskenv

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
)

var (
	hostNames = []string{"HOSTNAME", "HOST"}
	// localFolders name folders that each machine has for itself.
	localFolders = []string{"TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"}
)

// Site is the part of tasks' environments that comes from their node.
type Site struct {
	// Agent is the agent's own environment. BeforeSetup is what it was before the set-up ran, or nil.
	Agent, BeforeSetup Variables
	Host               string
	// Home, if set, stands in for a HOME that the node lacks.
	Home string
}

// Base merges the layers that are the same for all of a job's tasks.
func (s Site) Base(submitted []string) *Base {
	variables := Parse(submitted)
	dropSubmittersPlace(variables)
	s.applySetup(variables)
	s.describeNode(variables)
	maps.DeleteFunc(variables, func(name, _ string) bool {
		return belongsToOneTask(name) || strings.HasPrefix(name, "MUSTER_COLUMN_")
	})
	base := newBase(variables)
	if slices.ContainsFunc(base.names, func(name string) bool { return systems.Scope(name) == batch.OfAllocation }) {
		base.defaults = mpiOnThisNode
	}
	return base
}

// mpiOnThisNode keeps an mpirun that a task calls from taking the whole batch job for its own. The job's variables
// stay, since scripts build paths from them. Open MPI would also bind the ranks of all such tasks to the same cores.
var mpiOnThisNode = []string{
	"OMPI_MCA_ras=^slurm,tm,gridengine,lsf", "OMPI_MCA_plm=rsh", "OMPI_MCA_hwloc_base_binding_policy=none",
	"PRTE_MCA_ras=^slurm,pbs,gridengine,lsf", "PRTE_MCA_plm=ssh", "PRTE_MCA_hwloc_default_binding_policy=none",
	"HYDRA_RMK=user", "HYDRA_LAUNCHER=ssh", "I_MPI_HYDRA_RMK=user", "I_MPI_HYDRA_BOOTSTRAP=ssh",
}

// dropSubmittersPlace removes what describes the task, batch job or machine from which the job was submitted.
func dropSubmittersPlace(variables Variables) {
	for name, value := range Parse(strings.Fields(variables[chosen])) {
		if variables[name] == value {
			delete(variables, name)
		}
	}
	for _, name := range systems.SetByBatchSystem(variables) {
		delete(variables, name)
	}
	maps.DeleteFunc(variables, func(name, value string) bool {
		isMissingFolder := slices.Contains(localFolders, name) && !isFolder(value)
		return systems.Scope(name) != batch.Unrelated || isMissingFolder
	})
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// applySetup repeats on the variables what the set-up did to the agent's own.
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
		before, wasSet := s.BeforeSetup[name]
		unchanged := wasSet && before == after
		if unchanged || slices.Contains(shellState, name) {
			continue
		}
		if isPathList(name) && variables[name] != "" {
			variables[name] = strings.Join(append(addedEntries(before, after), variables[name]), ":")
		} else {
			variables[name] = after
		}
	}
}

// addedEntries compares two lists of paths.
func addedEntries(before, after string) []string {
	old := strings.Split(before, ":")
	return slices.DeleteFunc(strings.Split(after, ":"), func(entry string) bool {
		return entry == "" || slices.Contains(old, entry)
	})
}

// isPathList goes by name: CUDA_PATH and its like hold one folder, and must be replaced.
func isPathList(name string) bool {
	if name == "PERL5LIB" || name == "R_LIBS" {
		return true
	}
	if strings.HasSuffix(name, "PATH") && !strings.HasSuffix(name, "_PATH") {
		return true
	}
	suffixes := []string{"LIBRARY_PATH", "INCLUDE_PATH", "PREFIX_PATH", "CONFIG_PATH", "MODULE_PATH", "LOAD_PATH", "_DIRS"}
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func (s Site) describeNode(variables Variables) {
	home, hasHome := variables["HOME"]
	hasStandIn := hasHome && s.Home != ""
	if hasStandIn && !isFolder(home) {
		variables["HOME"] = s.Home
	}
	for _, name := range hostNames {
		// Compilers from conda keep a target triple in HOST.
		if value, set := variables[name]; set && !strings.Contains(value, "-linux-") {
			variables[name] = s.Host
		}
	}
	for name, value := range s.Agent {
		isLocalFolder := slices.Contains(localFolders, name) && isFolder(value)
		if isLocalFolder || systems.Scope(name) == batch.OfAllocation {
			variables[name] = value
		}
	}
}
