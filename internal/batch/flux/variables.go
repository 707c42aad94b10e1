package flux

import "github.com/muster-hpc/muster/internal/batch"

const (
	// jobVariable is set for the tasks of `flux run`, and not for the script of `flux batch` or `flux alloc`.
	jobVariable       = "FLUX_JOB_ID"
	jobFolderVariable = "FLUX_JOB_TMPDIR"
	pmiVariable       = "FLUX_PMI_LIBRARY_PATH"
	// proxyVariable is set where `flux proxy` reaches an instance on other hosts.
	proxyVariable = "FLUX_PROXY_REMOTE"
)

// Scope hides the job's id, by which Open MPI would take a task for a rank that Flux has started.
func (System) Scope(name string) batch.Scope {
	switch name {
	case uriVariable, jobFolderVariable, "FLUX_ENCLOSING_ID":
		return batch.OfAllocation
	case pmiVariable, proxyVariable, "FLUX_KVS_NAMESPACE", "FLUX_TERMINUS_SESSION":
		return batch.OfStep
	}
	if batch.HasPrefix(name, "FLUX_JOB_", "FLUX_TASK_") {
		return batch.OfStep
	}
	return batch.Unrelated
}

// SetByBatchSystem finds the settings by which Flux points MPI at one of its jobs.
func (System) SetByBatchSystem(env map[string]string) (names []string) {
	for setting, own := range map[string]string{
		"I_MPI_PMI_LIBRARY":                    pmiVariable,
		"OMPI_MCA_btl_vader_backing_directory": jobFolderVariable,
	} {
		if env[own] != "" && env[setting] == env[own] {
			names = append(names, setting)
		}
	}
	return names
}
