//go:build lab

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// beside keeps an array running on every node, from before the work until after it.
func beside(u *harness.User, work func()) {
	u.Muster("submit", "--name", "array", "--array", "1-1000000", "sleep", "1")
	u.AwaitRunning(24)
	work()
	u.Equal(harness.List[client.Job](u, "jobs")[0].State, client.Running)
	u.Muster("cancel", "array")
}

func TestTfrunWithRealTensorFlow(t *testing.T) {
	u := using("tensorflow", onHead(t))
	bring(u, "tf_ps.py")
	out := u.Run("salloc", "-N3", "muster", "tfrun", "-w", "2", "-s", "1", "--", "python", "tf_ps.py",
		"--ps_hosts", "{ps_hosts}", "--worker_hosts", "{worker_hosts}",
		"--job_name", "{job_name}", "--task_index", "{task_index}")
	u.Contains(out, "[worker:0] ok tf_ps")
	u.Equal(slices.Sorted(slices.Values(u.Tasks("1")[0].Nodes)), allNodes)
	for _, words := range u.Processes() {
		u.NotContains(words, "tf_ps.py")
	}
}

func TestJAXInAnAllocation(t *testing.T) {
	u := using("jax", onHead(t))
	bring(u, "jax_sum.py")
	u.Contains(u.Run("salloc", "-N3", "muster", "run", "--nodes", "3", "python", "jax_sum.py"), "ok jax_sum 3")
}

func TestTrainingBesideAnArray(t *testing.T) {
	u := onThreeNodes(t)
	bring(u, "tf_mirrored.py", "torch_allreduce.py")
	beside(u, func() {
		// Nothing listens at the proxy's address.
		u := u.With("http_proxy=http://127.0.0.1:9", "no_proxy=.example.org")
		out := using("tensorflow", u).Muster("run", "--nodes", "3", "python", "tf_mirrored.py", "--workers", "3")
		u.Contains(out, "ok tf_mirrored")
		torch := using("torch", u)
		out = torch.Muster("run", "--nodes", "3", "--ranks", "4", "python", "torch_allreduce.py", "--ranks", "4")
		u.Equal(out, "ok torch_allreduce 10\n")
		out = torch.Muster("run", "--nodes", "2",
			"torchrun", "--nnodes", "{nodes}", "--node-rank", "{node_rank}", "--nproc-per-node", "2",
			"--master-addr", "{master_addr}", "--master-port", "{master_port}", "torch_allreduce.py", "--ranks", "4")
		u.Equal(out, "ok torch_allreduce 10\n")
	})
}

// withStrangeNames gives the nodes names that are not Slurm's, and that nothing resolves.
func withStrangeNames(u *harness.User) {
	for _, node := range allNodes {
		asRoot(node, u).Run("hostname", node+"-ib.example")
		u.T.Cleanup(func() { asRoot(node, u).Run("hostname", node) })
	}
}

func TestHostNamesThatAreNotTheSchedulers(t *testing.T) {
	u := onHead(t)
	withStrangeNames(u)
	bring(u, "torch_allreduce.py")
	// The server is on one of the nodes, whose agent knows it only by loopback.
	u.Write("job.sh", `#!/bin/sh
muster run --nodes 2 --label --shell 'echo $RANK $(hostname); python torch_allreduce.py --ranks 2'
`)
	using("torch", u).Run("sbatch", "--wait", "-N2", "-o", "out", "job.sh")
	u.Contains(u.Read("out"), "[worker:0] ok torch_allreduce 3", "[worker:0] 0 node", "[worker:1] 1 node",
		"node1-ib.example", "node2-ib.example")
	u.Equal(slices.Sorted(slices.Values(u.Tasks("1")[0].Nodes)), allNodes[:2])
}

// With so few ports, the kernel would soon offer one twice.
func TestGangsOfTwoWorkspacesDoNotCollide(t *testing.T) {
	u := on("node1", onHead(t))
	const setting = "/proc/sys/net/ipv4/ip_local_port_range"
	root := asRoot("node1", u)
	usual := u.Run("cat", setting)
	other := u.With("MUSTER_WORKSPACE=" + u.Path("other"))
	defer other.Muster("down")
	for _, user := range []*harness.User{u, other} {
		user.Muster("up", "--here", "--cpus", "16")
	}
	u.Write("hold.py", `import os, socket, subprocess, sys
held = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2:]]
print(*sys.argv[2:], os.environ.get("MUSTER_SCRATCH"), file=open(sys.argv[1], "a"))
subprocess.run(["flock", "-s", "gate", "true"])
`)
	open := u.Gate("gate")
	root.Run("sh", "-c", "echo 20000 20127 >"+setting)
	defer root.Run("sh", "-c", `echo "$0" >`+setting, strings.TrimSpace(usual))
	u.Start("python3", "hold.py", "stranger", "20001", "20003", "20005", "20007")
	u.AwaitLines("stranger", 1)
	for i, user := range []*harness.User{u, other} {
		// A workspace's gangs bind their ports only when both have been given them.
		members := 12 * (i + 1)
		script := fmt.Sprintf("echo >>begun; until test $(wc -l <begun) -ge %d; do sleep 0.05; done; "+
			"exec python3 hold.py held $MUSTER_PORT", members)
		user.Muster("submit", "--array", "1-2", "--ranks", "6", "--shell", script)
		u.AwaitLines("held", members)
	}
	distinct := map[string]bool{}
	for _, word := range strings.Fields(u.Read("held")) {
		distinct[word] = true
	}
	// Each member has its own port, and each gang its own scratch folder.
	u.Equal(len(distinct), 24+4)
	u.Muster("down")
	u.Equal(other.Status().Tasks.Running, int64(2))
	open()
	other.Muster("wait", "1")
}

func TestAPoolOfSingleNodesServesAGang(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "10m", "--gpus", "2", "--max-pilots", "3", "--idle", "1s",
		"--", "--exclusive")
	out := u.Muster("run", "--ranks", "6", "--gpus", "1", "--shell", "echo $(hostname) $LOCAL_RANK $CUDA_VISIBLE_DEVICES")
	u.Equal(harness.SortedLines(out),
		[]string{"node1 0 0,1", "node1 1 0,1", "node2 0 0,1", "node2 1 0,1", "node3 0 0,1", "node3 1 0,1"})
}

func TestTheGangBenchmarkWorks(t *testing.T) {
	u := onHead(t)
	build := exec.Command("go", "build", "-o", u.Path("bench"), "../../bench")
	build.Stderr = os.Stderr
	u.Check(build.Run())
	out := u.Run("salloc", "-N3", "./bench", "-measure", "gang,steps", "-scale", "0.01", "-rounds", "1",
		"-muster", harness.Binary, "-in", u.Home)
	u.Contains(out, "srun steps")
}
