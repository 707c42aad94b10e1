//go:build lab && built

package lab

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/conformance"
	"github.com/muster-hpc/muster/test/harness"
)

// withFlux returns a user on the login node of the Flux that flux.sh has started.
func withFlux(t *testing.T) *harness.User {
	prefix := os.Getenv("LAB_FLUX")
	if prefix == "" {
		t.Fatal("Flux is not up: run flux.sh")
	}
	u := onHead(t)
	path := strings.TrimSpace(u.Run("printenv", "PATH"))
	// In this locale, ids start with ƒ.
	u.Env = append(u.Env, "PATH="+prefix+"/bin:"+path, "LANG=C.UTF-8")
	t.Cleanup(func() {
		if u.Try("muster", "down"); t.Failed() {
			u.Try("flux", "cancel", "--all")
		}
		u.Await("Flux to hold no job", func() bool { return fluxJobs(u) == 0 })
	})
	return u
}

func fluxJobs(u *harness.User) int { return lineCount(u.Run("flux", "jobs", "--no-header")) }

// offers describes every node that has joined: its CPUs, its GPUs, and the minutes that it had left.
func offers(u *harness.User) []string {
	var lines string
	for _, node := range harness.List[client.Node](u, "nodes", "--all") {
		minutes := 0.0
		if node.Ends != nil {
			minutes = node.Ends.Sub(*node.Joined).Minutes()
		}
		lines += fmt.Sprintf("%s %s %v %v %.0f\n", node.System, node.Name, node.CPUs, node.GPUs, minutes)
	}
	return harness.SortedLines(lines)
}

func TestFluxConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := withFlux(t)
		return conformance.System{
			User: u, Name: "flux", Native: []string{"-q", "main"},
			Refused: []string{"-q", "absent"}, Refusal: "Invalid queue 'absent'",
			Stuck: []string{"--urgency=hold"}, Delay: "Flux says SCHED (held)",
			Jobs:   func() int { return fluxJobs(u) },
			Remove: func(p client.Pilot) { u.Run("flux", "cancel", p.BatchID) },
		}
	})
}

func TestAFluxPoolOfWholeNodes(t *testing.T) {
	u := withFlux(t)
	u.Env = append(u.Env, "MUSTER_WORKSPACE="+u.Path("{{id}} $HOME"))
	u.With("TOKEN=the server's own").Muster("up")
	u.Muster("pool", "add", "p", "--on", "flux", "--nodes", "3", "--time", "10m")
	output := u.Muster("run", "--nodes", "3", "--gpus", "2", "--shell", "echo $(hostname) $CUDA_VISIBLE_DEVICES")
	u.Equal(harness.SortedLines(output), []string{"node1 0,1", "node2 0,1", "node3 0,1"})
	u.Equal(offers(u), []string{"flux node1 2 2 10", "flux node2 2 2 10", "flux node3 2 2 10"})
	u.NotContains(u.Run("flux", "job", "info", "--original", u.Pilots()[0].BatchID, "jobspec"), "TOKEN")

	// A task's own jobs run inside the pilot.
	u.Equal(harness.SortedLines(u.Muster("run", "flux", "run", "-N3", "hostname")), allNodes)
}

func TestAFluxPilotThatCannotFit(t *testing.T) {
	u := withFlux(t)
	u.Muster("up", "--poll", "1s")
	u.Muster("pool", "add", "p", "--on", "flux", "--cpus", "99", "--time", "10m")
	u.Start("muster", "run", "true").AwaitStderr("unsatisfiable")
}

func TestAFluxPoolFromInsideAnInstance(t *testing.T) {
	u := withFlux(t)
	u.Run("flux", "alloc", "-N1", "sh", "-ec", `hostname >own; muster up
		muster pool add p --on flux --time 10m; muster run hostname >pilot; muster down`)
	u.Equal(len(u.Lines("pilot")), 1)
	u.NotContains(u.Read("pilot"), u.Read("own"))
}

func TestRunUsesWhatAFluxInstanceHas(t *testing.T) {
	u := withFlux(t)
	// With this job beside it, the instance gets another GPU on node1 than on the other nodes.
	open := u.Gate("gate")
	beside := u.Start("flux", "run", "--requires=host:node1", "-g1", "sh", "-c", "echo >started; flock -s gate true")
	u.AwaitLines("started", 1)
	// A login shell takes flux off PATH. The variable is one that sites set for programs that know only Slurm.
	const script = `SLURM_JOB_ID=7 $0 run --workspace ws --nodes 3 --gpus 1 ` +
		`--shell 'echo $(hostname) $CUDA_VISIBLE_DEVICES' >out`
	u.Run("flux", "alloc", "-N3", "-n3", "-g1", "-t", "30m", "bash", "-lc", script, harness.Binary)
	u.Equal(u.Lines("out"), []string{"node1 1", "node2 0", "node3 0"})
	u.Equal(offers(u), []string{"flux node1 1 1 30", "flux node2 1 1 30", "flux node3 1 1 30"})
	memory := u.Number(strings.Fields(u.Run("grep", "MemTotal", "/proc/meminfo"))[1]) / 1024
	cpus := u.Number(strings.TrimSpace(u.Run("getconf", "_NPROCESSORS_ONLN")))
	threads := u.Number(strings.TrimSpace(u.Run("flux", "run", "nproc")))
	u.Equal(harness.List[client.Node](u, "nodes", "--all")[0].MemoryMiB, int64(memory*threads/cpus))
	open()
	beside.Expect(0)
}

func TestRunLeavesOutTheNodesThatAFluxInstanceDoesNotUse(t *testing.T) {
	u := withFlux(t)
	u.Run("flux", "alloc", "-N3", `--conf=resource.exclude="0"`, "sh", "-ec",
		"flux resource drain 2; muster run --workspace ws true")
	u.Equal(offers(u), []string{"flux node2 2 2 0"})
}

func TestRunAsTheTaskOfAFluxJob(t *testing.T) {
	u := withFlux(t)
	env := u.Run("flux", "run", "--requires=host:node2", "-g1", "-t", "15m", "muster", "run", "--workspace", "ws", "env")
	u.Equal(offers(u), []string{"flux node2 1 1 15"})
	u.Contains(env, "FLUX_URI=")
	for _, name := range []string{"PMI_", "FLUX_JOB_ID", "FLUX_TASK_", "FLUX_KVS_", "OMPI_MCA_btl_"} {
		u.NotContains(env, name)
	}
	u.Start("flux", "run", "-N2", "muster", "run", "true").Expect(2, "one of 2 copies")
}

func TestUpHereDoesNotKeepAFluxJobAlive(t *testing.T) {
	u := withFlux(t)
	u.Muster("up")
	u.Start("flux", "run", "-N1", "muster", "up", "--here").Expect(0, "added 1 node")
	u.Await("only the server to be left", func() bool { return len(u.Processes()) == 1 })
}

func TestAFluxPilotOutlivesOneAgent(t *testing.T) {
	u := withFlux(t)
	u.Muster("up")
	// The set-up takes flux off PATH.
	u.Muster("pool", "add", "p", "--on", "flux", "--nodes", "3", "--cpus", "1", "--time", "10m", "--setup", "PATH=/bin")
	u.Muster("run", "--nodes", "3", "true")
	u.Muster("run", "--shell", "test {attempt} = 2 || { kill -9 $PPID; sleep 999; }")
	u.Muster("run", "--nodes", "2", "true")
	u.Equal(len(u.Pilots()), 1)
	u.Equal(offers(u), []string{"flux node1 1 0 10", "flux node2 1 0 10", "flux node3 1 0 10"})
}

func TestATaskInAFluxJobCanCallMpirun(t *testing.T) {
	plain := withFlux(t)
	for _, name := range []string{"openmpi4", "mpich4"} {
		u := usingMPI(name, plain)
		for _, launcher := range []string{"run", "alloc"} {
			out := u.Run("flux", launcher, "-N1", "muster", "run", "--cpus", "2", "mpirun", "-n", "2", "./mpi_allreduce", "2")
			u.Contains(out, "ok mpi_allreduce 3")
		}
		out := u.Run("flux", "alloc", "-N3", "muster", "run", "--mpi", "--nodes", "3", "./mpi_allreduce", "3")
		u.Contains(out, "ok mpi_allreduce 6")
	}
}

func TestFluxsLoginNodeIsNoAllocation(t *testing.T) {
	u := withFlux(t)
	uri := strings.TrimSpace(u.Run("flux", "getattr", "local-uri"))
	for _, variable := range []string{"FLUX_URI=", "FLUX_URI=" + uri, "FLUX_URI=local://" + u.Path("gone")} {
		run := u.With(variable, "FLUX_JOB_SIZE=2").Start("muster", "run", "hostname")
		u.Equal(run.Expect(0, "may be a login node").Stdout(), "head\n")
	}
}

func TestTheInnermostOfFluxAndSlurmWins(t *testing.T) {
	u := withFlux(t)
	// Flux asks squeue when the job ends, with Slurm's variables removed, and the lab's Slurm needs one.
	slurmConf := "SLURM_CONF=" + os.Getenv("SLURM_CONF")
	u.Write("bin/squeue", "#!/bin/sh\n"+slurmConf+` exec /usr/bin/squeue "$@"`)
	u.Run("salloc", "-N3", "--exclusive", "--time=20", "srun", "--mpi=pmi2", "flux", "start", "sh", "-c",
		`until test "$(flux job timeleft)" -le 1200; do sleep 0.1; done; muster run --workspace ws --nodes 3 true`)
	u.Equal(len(offers(u)), 3)
	for _, offer := range offers(u) {
		u.Contains(offer, "flux node", " 0 20")
	}

	output := u.Run("flux", "start", "env", slurmConf, "salloc", "-N2", "muster", "run", "--nodes", "2", "hostname")
	u.Equal(harness.SortedLines(output), []string{"node1", "node2"})
}

func expireSoon(u *harness.User, id string) {
	seconds := u.Number(strings.TrimSpace(u.Run("flux", "jobs", "-no", "{runtime:.0f}", id)))
	u.Run("flux", "update", id, fmt.Sprintf("duration=%ds", seconds+5))
}

func TestAnEndedFluxJobLeavesNoAgentAndNoSuccess(t *testing.T) {
	for name, end := range map[string]func(u *harness.User, id string){
		"Cancelled":   func(u *harness.User, id string) { u.Run("flux", "cancel", id) },
		"TimeLimit":   expireSoon,
		"ScriptEnded": func(u *harness.User, _ string) { u.Write("end", "") },
	} {
		t.Run(name, func(t *testing.T) {
			u := withFlux(t)
			u.Muster("up")
			u.Write("job.sh", "#!/bin/sh\nmuster up --here && until test -e end; do sleep 0.1; done\n")
			id := strings.TrimSpace(u.Run("flux", "batch", "-N3", "-n3", "-t1h", "job.sh"))
			u.Await("three nodes", func() bool { return len(u.Nodes()) == 3 })
			u.Equal(u.Pilots()[0].BatchID, strings.Replace(id, "ƒ", "f", 1))
			u.Muster("submit", "--array", "1-3", "--shell", `trap "exit 0" TERM ALRM; setsid sleep 999 & echo >>started; wait`)
			u.AwaitLines("started", 3)
			end(u, id)
			u.Await("only the server to be left", func() bool { return len(u.Processes()) == 1 })
			u.Await("the pilot to end", func() bool { return u.Pilots()[0].State != "running" })
			for _, task := range u.Tasks("1") {
				u.Equal(task.State, client.Waiting)
			}
		})
	}
}

func TestAgentsOnFluxEndWithAKilledRun(t *testing.T) {
	u := withFlux(t)
	open := u.Gate("gate")
	job := u.Start("flux", "alloc", "-N2", "sh", "-c", `muster run --nodes 2 --shell \
		'setsid sleep 99$((9)) & echo >>started; wait' & until test -e kill; do sleep 0.1; done
		kill -9 $!; flock -s gate true`)
	u.AwaitLines("started", 2)
	u.Write("kill", "")
	u.Await("the agents and tasks to end while the job lasts", func() bool {
		all := fmt.Sprint(u.Processes())
		return !strings.Contains(all, "sleep 999") && !strings.Contains(all, "agent")
	})
	open()
	job.Expect(0)
}
