//go:build lab

package lab

import (
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/test/harness"
)

// Each tool's own workflow, in test/workloads/workflows, runs as it would on Slurm.
func TestWorkflowManagers(t *testing.T) {
	site := atSite(t)
	python := virtualEnvironments(t)("workflows")
	install := exec.Command(python, "-m", "pip", "install", "--quiet", "--no-deps", "../../python/snakemake")
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	tools := []struct {
		name string
		test func(*workflowUser)
	}{
		{"Nextflow", runNextflow}, {"submitit", runSubmitit}, {"Snakemake", runSnakemake}, {"Hydra", runHydra},
		{"Parsl", runParsl}, {"Dask", runDask}, {"plugin", func(u *workflowUser) { runPlugin(u, python) }},
	}
	// They spend much of their time waiting, so more run at once than t.Parallel would allow.
	var tests errgroup.Group
	tests.SetLimit(4)
	for _, tool := range tools {
		for place, hasPool := range map[string]bool{"allocation": false, "pool": true} {
			tests.Go(func() error {
				t.Run(tool.name+"/"+place, func(t *testing.T) {
					u := newWorkflowUser(t, site, hasPool)
					tool.test(u)
					u.checkWhereAllRan()
				})
				return nil
			})
		}
	}
	_ = tests.Wait()
}

func runNextflow(u *workflowUser) {
	u.expect(u.asSlurm("nextflow", "run", "main.nf", "--broken"), 1, "exit status (3)", "no report today")
	u.expectEnds(3, 1, 0)
	u.Equal(len(u.Tasks("1")), 3)

	// Two steps fail here too, and Nextflow tries them again with more.
	u.expect(u.asSlurm("nextflow", "run", "main.nf", "-resume"), 0)
	u.Equal(u.Read("primes"), "430\n")
	u.Equal(u.Lines("attempts"), []string{"hungry 2", "slow 2"})
	u.expectEnds(6, 3, 0)
	u.Contains(u.reasons(), "memory")

	u.interrupt(u.asSlurm("nextflow", "run", "main.nf", "--stall"), 2)
	u.expectEnds(6, 3, 2)
}

func runSnakemake(u *workflowUser) {
	// The partition is the pool's name too.
	u.Write("profile/config.yaml", `executor: slurm
jobs: 4
slurm-init-seconds-before-status-checks: 1
seconds-between-status-checks: 1
default-resources: {slurm_account: lab, slurm_partition: main, mem_mb: 500, runtime: 5}
`)
	u.expect(u.asSlurm("snakemake", "--profile", "profile", "--retries", "1"), 0, "SLURM status is: 'FAILED'")
	u.Equal(u.Read("primes"), "430\n")
	u.expectEnds(3, 1, 0)
	u.Equal(u.Muster("as-slurm", "sacct", "-XnP", "--state=FAILED", "--format=Account,Partition"), "lab|main\n")

	u.interrupt(u.asSlurm("snakemake", "--profile", "profile", "never"), 1)
	u.expectEnds(3, 1, 1)
}

func runPlugin(u *workflowUser, python string) {
	snakemake := func(words ...string) *harness.Command {
		return u.start(slices.Concat([]string{python, "-m", "snakemake", "--executor", "muster", "--jobs", "4"}, words,
			[]string{"--default-resources", "slurm_partition=main", "mem_mb=500", "runtime=5"})...)
	}
	u.expect(snakemake("--retries", "1"), 0, "failed on node", "no report today")
	u.Equal(u.Read("primes"), "430\n")
	u.expectEnds(3, 1, 0)

	u.interrupt(snakemake("never"), 1)
	u.expectEnds(3, 1, 1)
}

func runSubmitit(u *workflowUser) {
	u.expect(u.asSlurm("python", "on_submitit.py"), 0, "primes 430", "failure True", "starts 2", "stalled CANCELLED",
		"ranks (0, 0, 4, True, 0) (1, 1, 4, True, 0) (2, 0, 4, True, 1) (3, 1, 4, True, 1)")
	u.expectEnds(5, 1, 1)
}

func runHydra(u *workflowUser) {
	sweep := func(parts string) []string {
		return []string{"python", "on_hydra.py", "--multirun", "hydra/launcher=submitit_slurm", "+part=" + parts}
	}
	u.expect(u.asSlurm(sweep("0,fail")...), 1, "no report today")
	u.expect(u.asSlurm(sweep("1,2")...), 0)
	u.Equal(u.Read("part0")+u.Read("part1")+u.Read("part2"), "168\n135\n127\n")

	u.interrupt(u.asSlurm(sweep("stall,stall")...), 2)
	// Hydra leaves its jobs to Slurm, and a server that stays keeps them too.
	if u.hasPool {
		u.Equal(u.Status().Tasks.Running, int64(2))
		u.Muster("as-slurm", "scancel", "--me")
	}
	// Its jobs hand an exception back, and exit with 0.
	u.expectEnds(4, 0, 2)
}

func runParsl(u *workflowUser) {
	u.expect(u.asSlurm("python", "on_parsl.py"), 0, "primes 430", "failure no report today", "nodes 2", "block RUNNING")
	u.expectEnds(0, 0, 1)
}

func runDask(u *workflowUser) {
	run := u.asSlurm("python", "on_dask.py")
	u.awaitStalls(run, 1)
	u.Await("the end of the lost worker's job", func() bool { return u.Status().Tasks.Failed == 1 })
	u.Write("enough", "")
	// Dask never asks how a job has ended, so an as-slurm that waits for the jobs tells.
	code := 1
	if u.hasPool {
		code = 0
	}
	u.expect(run, code, "primes 430", "failure no report today")
	u.expectEnds(0, 1, 1)
}
