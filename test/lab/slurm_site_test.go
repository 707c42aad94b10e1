//go:build lab

package lab

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/test/conformance"
	"github.com/muster-hpc/muster/test/harness"
)

// atSite returns a user on the login node whose Slurm is that of slurm_site.sh.
func atSite(t *testing.T) *harness.User {
	u := onHead(t)
	site, programs := os.Getenv("LAB_SLURM_SITE"), os.Getenv("LAB_DIR")+"/pkg/slurm/bin"
	if site == "" {
		t.Fatal("slurm_site.sh is not up")
	}
	path := strings.TrimSpace(u.Run("printenv", "PATH"))
	u.Env = append(u.Env, "SLURM_CONF="+site+"/site/slurm.conf", "PATH="+programs+":"+path)
	addToProfile(u, fmt.Sprintf("PATH=%s:$PATH; module use %s/modules", programs, site))
	return u
}

// addToProfile changes the account's own, which is the one that pilots read, until the test ends.
func addToProfile(u *harness.User, line string) {
	profile := os.Getenv("LAB_DIR") + "/home/.profile"
	before, _ := os.ReadFile(profile)
	u.Check(os.WriteFile(profile, fmt.Appendln(before, line), 0o644))
	u.T.Cleanup(func() { _ = os.Remove(profile) })
}

func onBothSlurms(t *testing.T, test func(*harness.User)) {
	t.Run("22.05", func(t *testing.T) { test(onHead(t)) })
	t.Run("24.11", func(t *testing.T) { test(atSite(t)) })
}

func TestTheSitesSlurmConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System { return slurmSystem(atSite(t)) })
}

// offersFor returns the sorted GPUs and MiB of the nodes of an allocation.
func offersFor(u *harness.User, request string) (all []string) {
	before := len(harness.List[client.Node](u, "nodes", "--all"))
	u.Run(slices.Concat([]string{"salloc"}, strings.Fields(request), []string{"muster", "up", "--here"})...)
	for _, node := range harness.List[client.Node](u, "nodes", "--all")[before:] {
		all = append(all, fmt.Sprint(node.GPUs, " ", node.MemoryMiB))
	}
	slices.Sort(all)
	return all
}

func TestNodesOfferWhatAnyKindOfRequestGranted(t *testing.T) {
	onBothSlurms(t, func(u *harness.User) {
		u.Muster("up")
		for request, want := range map[string][]string{
			"-N2 -n4 --gpus-per-task=1 --mem=900":            {"2 900", "2 900"},
			"-N2 -n3 --gpus-per-task=1 --mem=900":            {"1 900", "2 900"},
			"-N1 --gpus=2 --ntasks-per-gpu=2 --mem=900":      {"2 900"},
			"-N1 --gpus=2 --mem-per-gpu=700":                 {"2 1400"},
			"-N1 -c2 --hint=nomultithread --mem-per-cpu=500": {"0 1000"},
			"-N2 -c8 --mem=800 : -N1 -c2 --gpus=1 --mem=600": {"0 800", "0 800", "1 600"},
		} {
			u.Equal([]any{request, offersFor(u, request)}, []any{request, want})
		}
	})
}

func TestAPortedScriptWorksInAPool(t *testing.T) {
	onBothSlurms(t, func(u *harness.User) {
		u.Write("work/in", "")
		addToProfile(u, "exec sh")
		u.Write("modules/own/1.lua", `setenv("TOOL", "own")`)
		u.Muster("up")
		u.Muster("pool", "add", "p", "--on", "slurm", "--nodes", "2", "--cpus", "2", "--time", "10m",
			"--setup", "module use "+text.ShellJoin(u.Path("modules"))+" && module load own")
		u.Equal(u.Run("sh", "-c", `cd work && muster run --shell 'cd "$SLURM_SUBMIT_DIR" && ls && echo $TOOL'`), "in\nown\n")
		for _, mpi := range []string{"openmpi4", "openmpi5", "mpich4"} {
			got := using(mpi, u).Muster("run", "--cpus", "2", "--shell", `echo $MUSTER_NODE; mpirun -n 2 hostname`)
			u.Equal([]any{mpi, lineCount(got), len(slices.Compact(harness.SortedLines(got)))}, []any{mpi, 3, 1})
		}
	})
}

func TestAPoolWaitsAtTheLimitOnJobs(t *testing.T) {
	u := atSite(t)
	first, second := u.Gate("first"), u.Gate("second")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "10m", "--max-pilots", "3", "--", "-A", "small")
	u.Muster("submit", "--cpus", "2", "flock", "-s", "first", "true")
	u.Muster("submit", "--array", "1-2", "--cpus", "2", "flock", "-s", "second", "true")
	u.AwaitRunning(2)
	u.Await("the reason", func() bool { return strings.Contains(u.Muster("why", "2"), "at your limit on jobs") })
	u.NotContains(u.Muster("status")+u.Muster("pilots", "-c", `state == "failed"`), "sbatch failed")
	first()
	second()
	u.Muster("wait")
}

func TestAPilotThatOnePartitionRefusesStartsInAnother(t *testing.T) {
	u := atSite(t)
	release := u.Gate("gate")
	other := u.Start("salloc", "-N3", "--exclusive", "--mem=0", "-t5", "flock", "-s", "gate", "true")
	other.AwaitStderr("Granted")
	u.Muster("up", "--poll", "1s")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "1h", "--", "--partition=main,short")
	run := u.Start("muster", "run", "printenv", "SLURM_JOB_PARTITION")
	u.Await("a reason", func() bool { return strings.Contains(u.Muster("pilots"), "PENDING (") })
	release()
	u.Equal(run.Expect(0).Stdout(), "main\n")
	u.Equal(len(u.Pilots()), 1)
}

func TestPilotsAreFoundOnTheClusterThatTheyWentTo(t *testing.T) {
	u := atSite(t)
	queued := func() int { return strings.Count(u.Run("squeue", "-M", "annex", "--format=%j"), "muster") }
	u.With("SLURM_CLUSTERS=annex").Muster("up", "--poll", "1s")
	u.Muster("pool", "add", "late", "--on", "slurm", "--cpus", "2", "--time", "10m", "--min-pilots", "1",
		"--", "--begin=now+1hour")
	u.Await("the pilot", func() bool { return strings.Contains(u.Muster("pilots"), "PENDING (BeginTime)") })
	u.Equal(queued(), 1)

	// The next server does not have the variable.
	u.Run("kill", "-9", fmt.Sprint(u.Status().PID))
	u.Muster("up", "--poll", "1s")
	u.Await("the same pilot", func() bool { return strings.Contains(u.Muster("pilots"), "PENDING (BeginTime)") })
	u.Equal(len(u.Pilots()), 1)
	u.Muster("pool", "add", "named", "--on", "slurm", "--cpus", "2", "--time", "10m", "--", "-M", "annex")
	u.Equal(u.Muster("run", "--pool", "named", "printenv", "SLURM_CLUSTER_NAME"), "annex\n")
	u.Muster("down")
	u.Await("the annex to be empty", func() bool { return queued() == 0 })
}

func TestThePoolsGPUsJoinTheUsersGres(t *testing.T) {
	u := atSite(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--gpus", "2", "--time", "10m", "--", "--gres", "scratch:3")
	u.Equal(u.Muster("run", "--gpus", "2", "printenv", "CUDA_VISIBLE_DEVICES"), "0,1\n")
	u.Contains(u.Run("scontrol", "show", "job", u.Pilots()[0].BatchID), "scratch:3")
}

// The kernel ends this task, in Slurm's cgroup. Only version 2 would end the whole step with it.
func TestOneTasksOverrunLeavesTheAgent(t *testing.T) {
	u := atSite(t)
	release := u.Gate("gate")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--mem", "300M", "--time", "10m")
	u.Muster("submit", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Start("muster", "run", "dd", "if=/dev/zero", "of=/dev/null", "bs=900M", "count=200").Wait()
	release()
	u.Muster("wait", "1")
	u.Equal(u.Tasks("2")[0].State, client.Failed)
	u.Equal([]int{u.Tasks("1")[0].Attempts, len(u.Pilots())}, []int{1, 1})
}

// mountNoexec does that to the user's home on all hosts.
func mountNoexec(u *harness.User) {
	for _, host := range append([]string{"head"}, allNodes...) {
		root := asRoot(host, u)
		root.Run("mount", "--bind", "-o", "noexec", u.Home, u.Home)
		u.T.Cleanup(func() { root.Run("umount", "--lazy", u.Home) })
	}
}

func TestAHomeThatAllowsNoPrograms(t *testing.T) {
	u := onHead(t)
	u.Check(os.Mkdir(u.Path("../copies"), 0o777))
	copies := u.Path("../copies")
	t.Cleanup(func() { _ = os.RemoveAll(copies) })
	u.Check(os.Chmod(copies, 0o777))
	mountNoexec(u)
	u.With("TMPDIR="+copies).Run("salloc", "-N2", "muster", "run", "--array", "1-2", "true")
	u.Await("the copies to go", func() bool { return u.Run("ls", copies) == "" })

	u.Muster("up")
	defer u.Muster("down")
	u.Muster("pool", "add", "p", "--on", "slurm", "--nodes", "2", "--cpus", "1", "--time", "10m")
	u.Contains(u.Start("muster", "doctor", "--pool", "p").Expect(1).Stdout(), "2 nodes connected", "mounted noexec")
}

func TestDoctorTriesAPool(t *testing.T) {
	u := atSite(t)
	try := func(code int, settings ...string) string {
		u.Muster(append([]string{"pool", "set", "p"}, settings...)...)
		defer awaitEmptyQueue(u)
		return u.Start("muster", "doctor", "--pool", "p").Expect(code).Stdout()
	}
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--nodes", "2", "--cpus", "2", "--gpus", "1", "--time", "9h")
	u.Contains(try(0, "--mem", "1G", "--setup", "module load tool"), "2 nodes connected", "1 GiB on each", "run those")
	u.Contains(try(1, "--setup", "unset CUDA_VISIBLE_DEVICES"), "the pool asks for 1, and node1 has 0")
	u.Contains(try(1, "--setup", "module load absent"), "unknown", "muster pool set p --setup")
	u.Contains(try(1, "--setup", "", "--", "-A", "absent"), "Invalid account", "muster pool set p")
	u.Equal([]int{u.Status().Jobs, u.Status().Pools}, []int{0, 1})
}
