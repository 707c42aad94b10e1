package batchscript

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/framework"
)

// Slurm's srun tells MPI's ranks of each other. muster's leaves that to mpiexec, which then starts its own daemons on
// the other nodes with srun.

// MPI says whether a step is an MPI program.
type MPI int

// Unless it is said, a program is one if it is linked with an MPI.
const (
	MPIUnsaid MPI = iota
	MPINone
	MPIWanted
)

var mpiDaemons = []string{"orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy", "pmi_proxy"}

// withoutMPI makes MPI_Init fail in a rank that mpiexec has not started. Each would take itself for the only one, and
// do all the work. MPICH's family finds no such descriptor, and Open MPI no such component.
var withoutMPI = []string{"PMI_FD=1023", "OMPI_MCA_pml=for-MPI-give-srun--mpi=pmi2"}

func (s *Step) isMPIDaemon() bool { return slices.Contains(mpiDaemons, filepath.Base(s.Command[0])) }

func (s *Step) isMPIProgram() bool {
	if s.MPI != MPIUnsaid || s.isMPIDaemon() {
		return s.MPI == MPIWanted && !s.isMPIDaemon()
	}
	path, _ := exec.LookPath(s.Command[0])
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = program.Close() }()
	libraries, _ := program.ImportedLibraries()
	return slices.ContainsFunc(libraries, func(name string) bool { return strings.HasPrefix(name, "libmpi") })
}

// mpiexec returns the command that starts a step's ranks.
func (s *Step) mpiexec(ranks int) ([]string, error) {
	if _, err := exec.LookPath(framework.Mpiexec); err != nil {
		return nil, fmt.Errorf("an MPI program needs your MPI's launcher, so load its module first: %w", err)
	}
	return slices.Concat([]string{framework.Mpiexec, "-n", fmt.Sprint(ranks)}, s.Command), nil
}
