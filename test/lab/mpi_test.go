//go:build lab

package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

var mpis = []string{"openmpi4", "openmpi5", "mpich4", "mpich5", "intelmpi"}

// usingMPI builds the workloads with one MPI.
func usingMPI(name string, u *harness.User) *harness.User {
	dir := softwareDir(name)
	for _, program := range []string{"mpi_allreduce", "mpi_abort"} {
		bring(u, program+".c")
		u.Run("cc", "-I"+dir+"/include", program+".c", "-L"+dir+"/lib", "-Wl,-rpath,"+dir+"/lib", "-lmpi",
			"-o", program)
	}
	// The lab's hosts have one kernel, so UCX would try to share memory between them.
	if name == "intelmpi" {
		// Its module would say where its parts are. The last variable is one that Slurm sets from 23.11.
		u = u.With("I_MPI_ROOT="+dir, "LD_LIBRARY_PATH="+dir+"/lib", "FI_PROVIDER_PATH="+dir+"/lib", "FI_PROVIDER=tcp",
			"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher")
	}
	return using(name, u).With("UCX_TLS=tcp,self", "OMPI_MCA_mca_base_component_show_load_errors=0")
}

func TestMPIBesideAnArray(t *testing.T) {
	plain := onThreeNodes(t)
	beside(plain, func() {
		for _, name := range mpis {
			t.Log(name)
			u := usingMPI(name, plain)
			out := u.Muster("run", "--mpi", "--nodes", "3", "--ranks", "5", "--label", "./mpi_allreduce", "5")
			u.Equal(out, "[worker:0] ok mpi_allreduce 15\n")
			u.Start("muster", "run", "--mpi", "--nodes", "3", "./mpi_abort").Expect(7, "rank 2 gives up")
			u.Start("muster", "run", "--mpi", "--ranks", "2", "--shell", "$(echo mpi)exec true").
				Expect(126, "add --own-mpiexec")
			// MPICH alone would wait for ever for a rank that never joins.
			const lastNeverJoins = "test {rank} = 2 && exit 3; exec ./mpi_allreduce"
			u.Start("muster", "run", "--mpi", "--nodes", "3", "--shell", lastNeverJoins).Expect(3, "worker:2 on node")
		}
	})
}

func TestMPISeesOnlyItsOwnNodesOfTheAllocation(t *testing.T) {
	plain := onHead(t)
	withStrangeNames(plain)
	plain.Write("own.sh", `#!/bin/sh
export SET_LATE=late
mpiexec ./mpi_allreduce 8 && mpiexec sh -c 'echo "own $(hostname) $MUSTER_NODE $SET_LATE"'
`)
	plain.Write("job.sh", `set -e
run="muster run --nodes 2 --ranks 8 --cpus 0.25"
muster up --here
$run --mpi ./own.sh
$run --mpi --shell 'echo "mpi $RANK ${OMPI_COMM_WORLD_RANK:-$PMI_RANK}/${OMPI_COMM_WORLD_SIZE:-$PMI_SIZE}" \
	"$LOCAL_RANK$SLURM_JOB_NODELIST"'
$run --shell 'echo "plain $WORLD_SIZE $(wc -l <{hostfile}) $(sort -u {hostfile} | wc -l)$SLURM_NTASKS$SLURM_PROCID"'
muster down
`)
	for _, name := range mpis {
		t.Log(name)
		u := usingMPI(name, plain)
		got := harness.SortedLines(u.Run("salloc", "-N3", "sh", "job.sh"))
		want := append(slices.Repeat([]string{"plain 8 8 2"}, 8), "ok mpi_allreduce 36")
		for rank := range 8 {
			node := u.Tasks(fmt.Sprint(u.Status().Jobs - 2))[0].Nodes[rank/4]
			want = append(want, fmt.Sprintf("own %s-ib.example %[1]s late", node))
			want = append(want, fmt.Sprintf("mpi %d %[1]d/8 %d", rank, rank%4))
		}
		u.Equal(got, harness.SortedLines(strings.Join(want, "\n")))
	}
}

func TestMPIOverPilotsThatShareAHost(t *testing.T) {
	plain := onHead(t)
	plain.Muster("up")
	for i, host := range []string{"node1", "node2", "node1"} {
		on(host, plain).Agent(fmt.Sprint("n", i), "--cpus", "1")
	}
	for _, name := range []string{"openmpi5", "mpich5", "intelmpi"} {
		const script = "echo {rank} $MUSTER_NODE; exec ./mpi_allreduce"
		out := usingMPI(name, plain).Muster("run", "--mpi", "--nodes", "3", "--shell", script)
		plain.Equal(harness.SortedLines(out), []string{"0 n0", "1 n2", "2 n1", "ok mpi_allreduce 6"})
	}
}

func TestAScriptThatFindsIntelMPIByItself(t *testing.T) {
	plain := onThreeNodes(t)
	u := usingMPI("intelmpi", plain)
	u.Equal(u.Muster("run", "--mpi", "--ranks", "2", "mpirun", "./mpi_allreduce", "2"), "ok mpi_allreduce 3\n")
	u.Write("own.sh", `#!/bin/sh
PATH=$I_MPI_ROOT/bin:$PATH
mpirun "$@" sh -c 'test -d "$TMPDIR" && echo $(hostname) $MUSTER_NODE'
`)
	u = u.With("PATH=" + strings.TrimSpace(plain.Run("printenv", "PATH")))
	u.Start("muster", "run", "--mpi", "--nodes", "3", "./own.sh").Expect(255, "give it -genvnone")
	out := u.Muster("run", "--mpi", "--nodes", "3", "./own.sh", "-genvnone")
	u.Equal(harness.SortedLines(out), []string{"node1 node1", "node2 node2", "node3 node3"})
}

func TestMPIRunsOnThroughAServerCrash(t *testing.T) {
	u := usingMPI("mpich5", onThreeNodes(t))
	open := u.Gate("gate")
	u.Write("twice.sh", `#!/bin/sh
mpiexec sh -c 'echo >>started; flock -s gate true; echo >>ended' && mpiexec ./mpi_allreduce
`)
	u.Muster("submit", "--mpi", "--own-mpiexec", "--nodes", "3", "./twice.sh")
	u.AwaitLines("started", 3)
	u.Run("kill", "-9", fmt.Sprint(u.Status().PID))
	open()
	u.AwaitLines("ended", 3)
	u.Muster("up")
	u.Muster("wait", "1")
	u.Equal(u.Muster("logs", "1"), "[mpiexec] ok mpi_allreduce 6\n")
	u.Equal(u.Read("started"), "\n\n\n")
}
