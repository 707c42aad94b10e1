//go:build lab

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/conformance"
	"github.com/muster-hpc/muster/test/harness"
)

// withClients returns a user on the login node who has every batch system's commands.
func withClients(t *testing.T) *harness.User {
	u := onHead(t)
	lab := os.Getenv("LAB_DIR")
	path := strings.TrimSpace(u.Run("printenv", "PATH"))
	u.Env = append(u.Env, "PATH="+path+":"+lab+"/pkg/htcondor/bin:"+lab+"/k8s/bin", "KUBECACHEDIR="+u.Path("cache"))
	return u
}

// unshared hides the user's home, with the workspace, and the binary from the nodes.
func unshared(u *harness.User) *harness.User {
	for _, node := range allNodes {
		for _, folder := range []string{u.Home, filepath.Dir(harness.Binary)} {
			root := asRoot(node, u)
			root.Run("mount", "-t", "tmpfs", "-o", "mode=0", "hidden", folder)
			u.T.Cleanup(func() { root.Run("umount", "--lazy", folder) })
		}
	}
	return u
}

func lineCount(s string) int { return strings.Count(s, "\n") }

func TestSlurmConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System { return slurmSystem(onHead(t)) })
}

func slurmSystem(u *harness.User) conformance.System {
	return conformance.System{
		User: u, Name: "slurm",
		Refused: []string{"--partition=absent"}, Refusal: "invalid partition specified: absent",
		Stuck: []string{"--begin=now+1hour"}, Delay: "PENDING (BeginTime)",
		Jobs:   func() int { return lineCount(u.Run("squeue", "--noheader")) },
		Remove: func(p client.Pilot) { u.Run("scancel", p.BatchID) },
	}
}

func TestHTCondorConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := unshared(withClients(t))
		return conformance.System{
			User: u, Name: "htcondor", Native: []string{`+ProjectName = "lab"`},
			Refused: []string{"requirements = ("}, Refusal: "Parse error in expression",
			Stuck: []string{"requirements = HasMagic"}, Delay: "HTCondor says Idle",
			Jobs:   func() int { return lineCount(u.Run("condor_q", "-af", "ClusterId")) },
			Remove: func(p client.Pilot) { u.Run("condor_rm", p.BatchID) },
		}
	})
}

func TestGridEngineConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := onHead(t)
		return conformance.System{
			User: u, Name: "gridengine", Native: []string{"-q", "all.q"},
			Refused: []string{"-q", "absent"}, Refusal: `unknown queue "absent"`,
			Stuck: []string{"-h"}, Delay: "Grid Engine says hqw",
			Jobs:   func() int { return strings.Count(u.Run("qstat"), "labuser") },
			Remove: func(p client.Pilot) { u.Run("qdel", p.BatchID) },
		}
	})
}

func TestSSHConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := unshared(onHead(t))
		return conformance.System{
			User: u, Name: "ssh", Native: []string{"-o", "LogLevel=ERROR", "node1", "labuser@node2"},
			Refused: []string{"-p", "9", "node1"}, Refusal: "Connection refused",
			// The hosts share their temporary folder.
			Jobs: func() int {
				folders, err := filepath.Glob("/tmp/muster-????????-[0-9]*")
				u.Check(err)
				return len(folders)
			},
			Remove: func(p client.Pilot) { u.Run("ssh", p.BatchID, "kill -9 $(cat /tmp/muster-*/pid)") },
		}
	})
}

func TestKubernetesConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := withClients(t)
		image := "--image=" + os.Getenv("LAB_IMAGE")
		// The lab's one node may have fewer than two CPUs to spare.
		const small = `--overrides={"spec":{"containers":[{"name":"pilot","resources":{"requests":{"cpu":"100m"}}}]}}`
		return conformance.System{
			User: u, Name: "kubernetes", Native: []string{image, "-n", "default", small},
			Refused: []string{image, "--namespace=absent"}, Refusal: `namespaces "absent" not found`,
			Stuck: []string{image, `--overrides={"spec":{"nodeSelector":{"magic":"yes"}}}`}, Delay: "Unschedulable",
			Jobs:   func() int { return lineCount(u.Run("kubectl", "get", "pods", "-o", "name")) },
			Remove: func(p client.Pilot) { u.Run("kubectl", "delete", "pod", p.BatchID) },
		}
	})
}

func TestOneJobSpreadsOverThreeSystems(t *testing.T) {
	u := withClients(t)
	open := u.Gate("gate")
	u.Muster("up")
	u.Muster("pool", "add", "a", "--on", "slurm", "--cpus", "2", "--time", "10m")
	u.Muster("pool", "add", "b", "--on", "htcondor", "--cpus", "2", "--time", "10m")
	u.Muster("pool", "add", "c", "--on", "ssh", "--cpus", "2", "--", "node2,node3")
	run := u.Start("muster", "run", "--array", "1-1000", "--shell", "flock -s gate echo {index}")
	u.AwaitRunning(8)
	var busy []string
	for _, node := range harness.List[client.Node](u, "nodes", "-c", `state == "busy"`) {
		busy = append(busy, node.Pool)
	}
	u.Equal(slices.Sorted(slices.Values(busy)), []string{"a", "b", "c", "c"})
	open()
	u.Equal(harness.SortedLines(run.Expect(0).Stdout()), harness.Numbers(1, 1000))
}

func TestNodesThatCannotReachTheServerSayWhatTheyTried(t *testing.T) {
	u := unshared(withClients(t))
	u.Muster("up", "--advertise", "head:9")
	for system, native := range map[string]string{
		"ssh":        "node1",
		"htcondor":   "priority = 1",
		"kubernetes": "--image=" + os.Getenv("LAB_IMAGE"),
	} {
		u.Muster("pool", "add", system, "--on", system, "--cpus", "1", "--time", "10m", "--", native)
		job := strings.TrimSpace(u.Muster("submit", "--pool", system, "true"))
		u.Await(system+"'s complaint", func() bool { return strings.Contains(u.Muster("why", job), "head:9") })
		u.Contains(u.Muster("why", job), "muster up --advertise")
	}
}

func TestAnImageThatIsNotThere(t *testing.T) {
	u := withClients(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "kubernetes", "--time", "10m",
		"--", "--image=localhost/absent", "--image-pull-policy=Never")
	u.Start("muster", "run", "true").AwaitStderr("ErrImageNeverPull")
}

func TestEveryHostOfAGridEngineJobTakesPart(t *testing.T) {
	u := onHead(t)
	u.Write("job.sh", harness.Binary+` run --workspace ws --nodes 3 --shell 'echo $(hostname) ${NSLOTS-none}' >out`)
	u.Run("qsub", "-sync", "y", "-cwd", "-S", "/bin/sh", "-pe", "mpi", "4", "-l", "h_rt=1:00:00", "job.sh")
	u.Equal(u.Lines("out"), []string{"node1 none", "node2 none", "node3 none"})
	cpus := 0.0
	for _, node := range harness.List[client.Node](u, "nodes", "--all") {
		cpus += node.CPUs
		u.Equal(fmt.Sprintf("%.1f", node.Ends.Sub(*node.Joined).Hours()), "1.0")
	}
	u.Equal(cpus, 4.0)
}

func TestADeletedGridEngineJobLeavesNoAgent(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Write("job.sh", harness.Binary+" up --workspace ws --here && sleep 999")
	id := strings.TrimSpace(u.Run("qsub", "-terse", "-cwd", "-S", "/bin/sh", "-pe", "mpi", "3", "job.sh"))
	u.Await("three nodes", func() bool { return len(u.Nodes()) == 3 })
	u.Muster("submit", "--array", "1-3", "--shell", "setsid sleep 999 & echo >>started; wait")
	u.AwaitLines("started", 3)
	u.Run("qdel", id)
	u.Await("only the server to be left", func() bool { return len(u.Processes()) == 1 })
	u.Await("the nodes to be gone", func() bool { return len(u.Nodes()) == 0 })
}

func TestAWorkspaceWithPatternsInItsPath(t *testing.T) {
	u := withClients(t)
	u.Env = append(u.Env, "MUSTER_WORKSPACE="+u.Path(`%j \ $HOME`))
	u.Muster("up")
	for _, system := range []string{"slurm", "gridengine", "htcondor"} {
		u.Muster("pool", "add", system, "--on", system, "--time", "10m")
		u.Equal(u.Muster("run", "--pool", system, "echo", system), system+"\n")
	}
}

func TestATaskThatSavesOnSlurmsOwnSignalWaitsAgain(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "10m")
	u.Muster("submit", "--array", "1-2", "--signal", "TERM@30s", "--shell",
		`test {attempt} = 2 || { trap "exit 0" TERM; echo >>started; sleep 999 & wait; }`)
	u.AwaitLines("started", 2)
	u.Run("scancel", u.Pilots()[0].BatchID)
	u.Muster("wait", "1")
	u.Equal(u.Tasks("1")[0].Attempts, 2)
	u.Equal(u.Tasks("1")[1].Attempts, 2)
}

func TestAGangsPilotWithABadNodeFails(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--nodes", "3", "--time", "10m",
		"--check", `test $(hostname) != node2 || { echo no disk; false; }`)
	u.Start("muster", "run", "--nodes", "3", "true").AwaitStderr("a pilot failed: node node2: its --check failed")
}

func TestSSHHostsAreChosenByRequirementAndStayDrained(t *testing.T) {
	u := onHead(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "ssh", "--idle", "1s", "--", "node1", "node2")
	u.Muster("pool", "set", "p", "--idle", "1h", "--", "node1", "node2", "labuser@node3")
	u.Equal(u.Muster("run", "--require", `host == "node3"`, "hostname"), "node3\n")
	u.Equal(len(u.Pilots()), 1)
	u.Equal(harness.List[client.Pool](u, "pools")[0].MaxPilots, 3)

	u.Muster("drain", "node3", "--reason", "cooling fault")
	u.Muster("pool", "set", "p", "--idle", "1s", "--max-pilots", "1")
	u.Muster("submit", "--require", `host == "node3"`, "true")
	u.Equal(u.Muster("run", "hostname") != "node3\n", true)
	u.Await("the other pilot's idle exit", func() bool { return len(u.Nodes()) == 1 })
	u.Contains(u.Muster("why", "2"), "cooling fault")
	u.Muster("undrain", "node3")
	u.Muster("wait", "2")
}

func TestRunInsideAnHTCondorJob(t *testing.T) {
	u := withClients(t)
	u.Write("job.sh", "#!/bin/sh\n"+
		harness.Binary+" run --array 1-2 /usr/bin/printenv OMP_NUM_THREADS >out 2>err; echo $? >status\n")
	u.Run("sh", "-c",
		`printf 'executable = job.sh\nshould_transfer_files = NO\nrequest_cpus = 2\nqueue\n' | condor_submit -`)
	u.Equal(u.AwaitLines("status", 1), []string{"0"})
	u.Equal(u.Read("out"), "1\n1\n")
	u.Await("an empty queue", func() bool { return u.Run("condor_q", "-af", "ClusterId") == "" })
}
