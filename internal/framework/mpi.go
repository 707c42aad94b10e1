package framework

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// MPI's own mpiexec starts the ranks, and takes muster for rsh. All is set in variables, so that it is the same for
// every MPI, and for an mpiexec that the user's script calls.

// Mpiexec is the launcher that muster looks for.
const Mpiexec = "mpiexec"

// MPIHost is a host and its number of ranks.
type MPIHost struct {
	Address string
	Ranks   int
}

// MPISetup returns the files that mpiexec needs, by their names in the folder, and its variables. The user's own may
// replace the defaults.
func MPISetup(hosts []MPIHost, folder, rsh string) (files map[string]string, own, defaults []string) {
	const hydraHosts, openMPIHosts, intelHosts = "hosts.mpich", "hosts.openmpi", "hosts.intel"
	var hydra, openMPI, intel strings.Builder
	for _, host := range hosts {
		fmt.Fprintf(&hydra, "%s:%d\n", host.Address, host.Ranks)
		fmt.Fprintf(&openMPI, "%s slots=%d\n", host.Address, host.Ranks)
		intel.WriteString(strings.Repeat(host.Address+"\n", host.Ranks))
	}
	own, defaults = intelVariables(filepath.Join(folder, intelHosts), rsh)
	own = append(own,
		"HYDRA_RMK=user", "HYDRA_LAUNCHER=rsh", "HYDRA_LAUNCHER_EXEC="+rsh,
		"HYDRA_HOST_FILE="+filepath.Join(folder, hydraHosts),
		// Its daemons get mpiexec's variables from muster, fitted to their own nodes, and it must not overwrite them.
		"HYDRA_ENV=none",
	)
	// Open MPI 4, and then 5.
	for _, names := range []struct{ prefix, launcher, runtime string }{
		{"OMPI_MCA_", "rsh", "orte"},
		{"PRTE_MCA_", "ssh", "prte"},
	} {
		prefix, launcher, runtime := names.prefix, names.launcher, names.runtime
		own = append(own,
			prefix+"plm="+launcher,
			prefix+"plm_"+launcher+"_agent="+rsh,
			prefix+"plm_"+launcher+"_no_tree_spawn=1",
			prefix+"plm_"+launcher+"_num_concurrent="+strconv.Itoa(len(hosts)+1),
			prefix+runtime+"_leave_session_attached=1",
			prefix+runtime+"_default_hostfile="+filepath.Join(folder, openMPIHosts),
		)
	}
	// Open MPI takes the node for its own, and would bind the first rank of every gang to the same core.
	defaults = append(defaults, "OMPI_MCA_hwloc_base_binding_policy=none", "PRTE_MCA_hwloc_default_binding_policy=none")
	files = map[string]string{hydraHosts: hydra.String(), openMPIHosts: openMPI.String(), intelHosts: intel.String()}
	return files, own, defaults
}

// MpiexecCommand starts words once for each rank.
func MpiexecCommand(ranks int, words ...string) []string {
	return append([]string{Mpiexec, "-n", strconv.Itoa(ranks)}, words...)
}

// channelVariable names the descriptor on which a rank of MPICH talks to mpiexec.
const channelVariable = "PMI_FD"

// MPIRank reads the rank that mpiexec has given a process, and the descriptor, if any, that goes with it.
func MPIRank(getenv func(string) string) (rank int, descriptors []int, err error) {
	if descriptor, err := strconv.Atoi(getenv(channelVariable)); err == nil {
		descriptors = []int{descriptor}
	}
	for _, name := range []string{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID"} {
		if rank, err := strconv.Atoi(getenv(name)); err == nil {
			return rank, descriptors, nil
		}
	}
	return 0, nil, fmt.Errorf("this %s gives its processes no rank that muster knows: "+
		"use that of Open MPI, MPICH or Intel MPI", Mpiexec)
}

// RankVariables returns those of a process that takes the place of one that mpiexec started. If that had a
// descriptor, this one has it as number 3.
func RankVariables(env []string, hasDescriptor bool) []string {
	if hasDescriptor {
		return append(slices.Clip(env), channelVariable+"=3")
	}
	return env
}

// RemoteCommand reads the arguments that mpiexec gives to rsh. own is the address of mpiexec's node.
func RemoteCommand(arguments []string, own string) (host, script string, err error) {
	for len(arguments) > 0 && strings.HasPrefix(arguments[0], "-") {
		arguments = arguments[1:]
	}
	if len(arguments) < 2 {
		return "", "", fmt.Errorf("expected a host and a command, and got %q", arguments)
	}
	words := slices.Clone(arguments[1:])
	// MPICH calls back by its host's name, which other nodes may not know.
	if i := slices.Index(words, "--control-port") + 1; i > 0 && i < len(words) {
		if _, port, err := net.SplitHostPort(words[i]); err == nil {
			words[i] = own + ":" + port
		}
	}
	// So does Intel MPI.
	if i := slices.Index(words, "--upstream-host") + 1; i > 0 && i < len(words) {
		words[i] = own
	}
	return arguments[0], strings.Join(words, " "), nil
}
