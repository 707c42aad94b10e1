//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

const raySum = "ok ray_sum 333328333350000\n"

// withRay returns a user whose test fails if it leaves anything in /tmp, or in any host's /dev/shm.
func withRay(u *harness.User) *harness.User {
	list := func() (names string) {
		for _, host := range append([]string{"head"}, allNodes...) {
			names += on(host, u).Run("ls", "-A", "/dev/shm")
		}
		return names
	}
	before := list()
	u.T.Cleanup(func() { u.Equal(list(), before) })
	return slow(using("ray", u))
}

// rayProcesses counts those whose command has the text.
func rayProcesses(u *harness.User, text string) (count int) {
	for _, words := range u.Processes() {
		if strings.Contains(words, text) {
			count++
		}
	}
	return count
}

func TestRayJobAcrossNodes(t *testing.T) {
	u := withRay(onHead(t))
	bring(u, "ray_sum.py")
	// No socket's path has room for this, and Ray's commands would lose its quote.
	long := strings.Repeat("long", 30)
	u.Run("mkdir", long)
	out := u.With("TMPDIR="+u.Path(long)).
		Run("salloc", "-N3", "muster", "cluster", "run", "ray", "--", "python", "ray_sum.py", "--workers", "3")
	u.Equal(out, raySum)
	u.Equal(nodesUsed(u, "1"), allNodes)
	u.Equal(harness.List[client.Job](u, "jobs")[0].State, client.Succeeded)
	u.Await("an empty TMPDIR", func() bool { return u.Run("ls", "-A", long) == "" })
}

func TestRayFromAScriptOnTheLoginNode(t *testing.T) {
	python := virtualEnvironments(t)("ray")
	u := withRay(onHead(t))
	bring(u, "ray_sum.py")
	// The second cluster has another token than the one that Ray has read.
	u.Write("main.py", `import glob, ray, muster, ray_sum
for workers in (3, 1):
    with muster.ray(workers=workers, cpus=1):
        ray_sum.main(workers)
    assert not ray.is_initialized()
    assert not glob.glob("/tmp/muster-ray-*")
`)
	u.Equal(u.Run("salloc", "-N3", "--exclusive", "--mem=0", python, "main.py"), raySum+raySum)
	u.Equal(nodesUsed(u, "1"), allNodes)
}

func TestRayOnOneMachineKeepsToLoopbackAndCtrlCLeavesNothing(t *testing.T) {
	u := withRay(on("node1", onHead(t)))
	u.Write("job.py", `import ray, time
ray.init()
@ray.remote
def work():
    print("busy", file=open("busy", "w"), flush=True)
    time.sleep(999)
ray.get(work.remote())
`)
	// This is left in a shell that has used a cluster before.
	u = u.With("RAY_RUNTIME_ENV_HOOK=muster_ray_driver.hook")
	run := u.Start("sh", "-c", "echo $$ >pid; exec muster cluster run ray --cpus 1 python job.py")
	u.AwaitLines("busy", 1)
	sockets := u.Run("ss", "--no-header", "--listening", "--tcp", "--numeric", "--processes")
	u.Contains(sockets, "gcs_server", "raylet")
	for line := range strings.Lines(sockets) {
		// It names the processes of this user only, who also runs the lab's HTCondor.
		if strings.Contains(line, "users:") && !strings.Contains(line, `"condor_`) {
			u.Contains(strings.Fields(line)[3], "127.0.0.1")
		}
	}
	u.Run("kill", "-INT", u.Lines("pid")[0])
	run.Expect(1, "stopping the cluster")
	u.AwaitNoProcesses()
}

func TestTwoRayClustersShareNodesAndRefuseStrangers(t *testing.T) {
	u := withRay(onThreeNodes(t)).With("RAY_AUTH_TOKEN=of-another-cluster")
	bring(u, "ray_sum.py")
	start := func(name string, words ...string) *harness.Command {
		return u.Start(append([]string{"muster", "cluster", "start", "ray", "--name", name, "--cpus"}, words...)...)
	}
	a := start("a", "2", "--gpus", "1", "--mem", "1000M")
	open := start("open", "1", "--workers", "1", "--no-auth")
	address := strings.TrimSpace(a.Expect(0).Stdout())
	open.Expect(0)
	u.Muster("cluster", "scale", "open", "2")
	u.Equal(nodesUsed(u, "a"), allNodes)

	// Neither no token nor a wrong one will do.
	connect := `python -c 'import ray; ray.init("` + address + `")'`
	stranger := u.Start("sh", "-c", connect)
	neighbour := against(u, "open", connect)
	stranger.Expect(1, "AuthenticationError")
	neighbour.Expect(1, "AuthenticationError")

	// A driver that is killed takes its own node with it, and no other driver's.
	u.Write("job.py", `import fcntl, os, ray, sys
ray.init()
print(os.getpid(), file=open(sys.argv[1], "w"), flush=True)
fcntl.flock(open("gate"), fcntl.LOCK_SH)
total = ray.cluster_resources()
print(total["CPU"], total["GPU"], total["memory"] / 2**20)
print(*ray.get(ray.remote(num_gpus=1)(lambda: (len(ray.get_gpu_ids()), os.environ["OMP_NUM_THREADS"])).remote()))
`)
	release := u.Gate("gate")
	killed := against(u, "a", "python job.py killed")
	pid := u.AwaitLines("killed", 1)[0]
	job := against(u, "a", "python job.py kept")
	u.AwaitLines("kept", 1)
	token := against(u, "a", `cat "$RAY_AUTH_TOKEN_PATH"`).Expect(0).Stdout()
	u.Equal(len(token) > 32, true)
	u.NotContains(fmt.Sprint(u.Processes())+u.Muster("logs", "a", "--stderr")+u.Muster("clusters", "--json")+
		u.Muster("cluster", "env", "a", "--json"), token)
	u.Equal(rayProcesses(u, "node.py guest"), 2)
	u.Run("kill", "-9", pid)
	killed.Wait()
	u.Await("its node to end", func() bool { return rayProcesses(u, "node.py guest") == 1 })
	release()
	u.Equal(job.Expect(0).Stdout(), "6.0 3.0 2100.0\n1 1\n")

	u.Start("muster", "cluster", "pages", "a").Expect(2, "has no pages")
	u.Muster("cluster", "scale", "a", "1")
	awaitWorkers(u, "a", 1)
	u.Muster("cluster", "stop", "a")
	awaitWorkers(u, "open", 2)
	u.Equal(against(u, "open", "python ray_sum.py --workers 2").Expect(0).Stdout(), raySum)
}
