//go:build lab

package lab

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/test/harness"
)

var sbatchScripts = []string{"options", "arrays", "signals", "steps"}

// The two Slurms share the nodes and know nothing of each other, so muster has all of one while the other is compared.
func TestScriptsPrintTheSameAsOnSlurm(t *testing.T) {
	ours, theirs := onThreeNodes(t), atSite(t)
	var started [2][]*harness.Command
	for i, u := range []*harness.User{theirs, ours} {
		u.Timeout = 5 * time.Minute
		u.Env = append(u.Env, "LC_ALL=C")
		bring(u, "sbatch/common.sh")
		for _, name := range sbatchScripts {
			bring(u, "sbatch/"+name+".sh")
			words := []string{"sbatch/" + name + ".sh"}
			if u == ours {
				words = append([]string{"muster", "as-slurm"}, words...)
			}
			started[i] = append(started[i], u.Start(words...))
		}
	}
	for i, name := range sbatchScripts {
		want, got := started[0][i].Expect(0).Stdout(), started[1][i].Expect(0).Stdout()
		ours.Contains(want, "COMPLETED|0:0")
		if difference := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); difference != "" {
			t.Errorf("%s.sh (-Slurm +muster):\n%s", name, difference)
		}
	}
}

func TestAScriptStartsMPIWithSrunOrMpiexec(t *testing.T) {
	plain := onThreeNodes(t)
	plain.Write("job.sh", `#!/bin/sh -e
#SBATCH -N3 --ntasks-per-node=2 -o out
srun ./mpi_allreduce 6
srun -n3 --mpi=pmi2 sh -c 'exec ./mpi_allreduce 3'
mpiexec ./mpi_allreduce 6
mpiexec hostname | sort | uniq -c | tr -s ' '
# Each of these would otherwise take itself for the only rank.
srun -n2 sh -c 'exec ./mpi_allreduce 1' >/dev/null 2>&1 || echo refused
`)
	for _, name := range mpis {
		u := usingMPI(name, plain)
		code := u.Try("muster", "sbatch", "--wait", "job.sh").Wait()
		const want = "ok mpi_allreduce 21\nok mpi_allreduce 6\nok mpi_allreduce 21\n 2 node1\n 2 node2\n 2 node3\nrefused\n"
		if got := u.Read("out"); code != 0 || got != want {
			t.Errorf("%s: exit code %d, and:\n%s", name, code, got)
		}
	}
}

func TestMusterStillReachesTheRealSlurmUnderAsSlurm(t *testing.T) {
	u := onHead(t)
	u.Write("pool.sh", `#!/bin/sh -e
export MUSTER_WORKSPACE=$PWD/inner
muster up
muster pool add cpu --on slurm --cpus 2 --time 5m
muster run --shell 'echo "$SLURM_JOB_NAME"'
muster down
`)
	u.Contains(u.Muster("as-slurm", "./pool.sh"), "muster-")
	u.Equal(u.Muster("jobs", "--json"), "")

	// A login shell's profile sets PATH anew.
	u.Write("job.sh", "#!/bin/bash -l\n#SBATCH -N2 -o out\nsrun hostname\nmuster run echo inside 2>/dev/null\n")
	u.Write(".profile", "PATH="+filepath.Dir(harness.Binary)+":/usr/bin:/bin\n")
	both := u.Run("salloc", "-N2", "-w", "node1,node2", "muster", "as-slurm", "sh", "-c",
		"sbatch -Q job.sh && muster run --workspace inner --nodes 2 hostname")
	u.Equal(harness.SortedLines(both), []string{"node1", "node2"})
	u.Equal(u.Lines("out"), []string{"inside", "node1", "node2"})
}
