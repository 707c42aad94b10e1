package framework

import (
	"errors"
	"path/filepath"
	"slices"
)

// Intel MPI has its own variables, and none for one thing: its mpiexec copies its environment over that of the ranks on
// all hosts, and with it the first node's GPUs and folders. Only an option stops that.

const (
	// intelDaemon is the program that Intel's mpiexec starts on the other hosts. It lies beside mpiexec.
	intelDaemon = "hydra_bstrap_proxy"
	// keepHostVariables loses nothing, as the daemons get mpiexec's variables from muster.
	keepHostVariables = "-genvnone"
)

// intelVariables takes a file with a line for each rank.
func intelVariables(rankFile, rsh string) (own, defaults []string) {
	own = []string{
		"I_MPI_HYDRA_BOOTSTRAP=rsh", "I_MPI_HYDRA_BOOTSTRAP_EXEC=" + rsh,
		// Slurm puts options for srun here.
		"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=",
		// Only the first host can reach the others.
		"I_MPI_HYDRA_BRANCH_COUNT=0",
		// It ignores the counts in its own host file, and obeys a batch system's. Nothing else looks for LoadLeveler.
		"I_MPI_HYDRA_RMK=ll", "LOADL_HOSTFILE=" + rankFile, "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=1",
	}
	return own, []string{"I_MPI_PIN=0"}
}

// LauncherOptions returns those that the mpiexec at a path needs in front of all others.
func LauncherOptions(path string) []string {
	if target, err := filepath.EvalSymlinks(path); err == nil && exists(filepath.Join(filepath.Dir(target), intelDaemon)) {
		return []string{keepHostVariables}
	}
	return nil
}

// CheckLauncher takes the arguments that rsh got, and those of the mpiexec that has called it. It refuses one that
// lacks its LauncherOptions.
func CheckLauncher(rshArguments, mpiexecArguments []string) error {
	isIntel := slices.ContainsFunc(rshArguments, func(word string) bool { return filepath.Base(word) == intelDaemon })
	if isIntel && !slices.Contains(mpiexecArguments, keepHostVariables) {
		return errors.New("this mpiexec would give all ranks the GPUs and folders of the first node: " +
			"give it " + keepHostVariables + ", or have Intel MPI on your PATH when you submit")
	}
	return nil
}
