package test

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestEveryNodeOfAFluxInstanceTakesPart(t *testing.T) {
	u := withStandIn(t, "flux", "n1", "n2", "n3")
	u.Write("job.sh", `#!/bin/sh
muster run --workspace ws --nodes 3 --gpus 1 --shell 'echo ${FLUX_URI##*/} $CUDA_VISIBLE_DEVICES $PMI_RANK' >out
echo $? >status
`)
	// The instance is inside a job of LSF's, and its site sets a variable for programs that know only Slurm.
	u.With("LSB_JOBID=7", "LSB_MCPU_HOSTS=other 4", "SLURM_JOB_ID=7", "PMI_RANK=0").
		Run("sh", "-c", "flux batch -N3 -n3 -g1 -t1h <job.sh")
	u.Equal(u.AwaitLines("status", 1), []string{"0"})
	u.Equal(u.Lines("out"), []string{"local-0 1", "local-1 0", "local-2 0"})
	for _, node := range harness.List[client.Node](u, "nodes", "--all") {
		u.Equal(fmt.Sprintf("%s %v %.0f", node.System, node.CPUs, node.Ends.Sub(*node.Joined).Hours()), "flux 1 1")
	}
}

func TestAFluxPoolOfWholeNodes(t *testing.T) {
	u := withStandIn(t, "flux", "n1", "n2")
	u.With("TOKEN=the server's own").Muster("up", "--poll", "1s")
	u.Muster("pool", "add", "p", "--on", "flux", "--nodes", "3", "--time", "10m")
	run := u.Start("muster", "run", "--nodes", "2", "--gpus", "2", "printenv", "CUDA_VISIBLE_DEVICES")
	run.AwaitStderr("Flux says FAILED (unsatisfiable request)")
	u.Muster("pool", "set", "p", "--nodes", "2")
	u.Equal(run.Expect(0).Stdout(), "0,1\n0,1\n")
	u.NotContains(u.Read("state/jobs.json"), "TOKEN")
}

func TestAgentsOnFluxEndWithAKilledRun(t *testing.T) {
	agentsEndWithAKilledRun(withStandIn(t, "flux", "n1", "n2"), "flux batch -N2 <job.sh")
}

func TestFluxsLoginNodeIsNoAllocation(t *testing.T) {
	u := withStandIn(t, "flux", "n1", "n2")
	for _, uri := range []string{"", "local:///run/flux/local"} {
		u.With("FLUX_URI="+uri).Start("muster", "run", "true").Expect(0, "may be a login node")
	}
	// A job of another system's has inherited these from where it was submitted.
	u.With("FLUX_URI=local://"+u.Path("gone"), "FLUX_JOB_ID=ƒ2", "FLUX_JOB_SIZE=2").Muster("run", "true")
}

func TestAnotherProgramCalledFluxIsNoBatchSystem(t *testing.T) {
	u := harness.New(t)
	u.Write("bin/flux", "#!/bin/sh\necho 'unknown flag: --root' >&2; exit 1\n")
	u.NotContains(u.Start("muster", "run", "true").Expect(0).Stderr(), "flux is installed")
	u.Muster("up")
	u.Start("muster", "pool", "add", "p", "--on", "flux", "--time", "1h").
		Expect(2, "cannot reach a Flux instance", "unknown flag")
}
