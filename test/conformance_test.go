package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/conformance"
	"github.com/muster-hpc/muster/test/harness"
	"github.com/muster-hpc/muster/test/standin"
	"github.com/muster-hpc/muster/test/standin/mesos"
)

// The lab runs the same suite on the systems that it has.

func TestALocalPoolConforms(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := harness.New(t)
		return conformance.System{
			User: u, Name: "local", Refusal: "--setup ended with status 1",
			Jobs: func() (jobs int) {
				for _, words := range u.Processes() {
					jobs += strings.Count(words, "pilot-process")
				}
				return jobs
			},
			Remove: func(p client.Pilot) { u.Check(syscall.Kill(u.Number(p.BatchID), syscall.SIGKILL)) },
		}
	})
}

func withStandIn(t *testing.T, system string, hosts ...string) *harness.User {
	u := harness.New(t)
	u.Env = append(u.Env, "STANDIN_DIR="+u.Path("state"), "STANDIN_HOSTS="+strings.Join(hosts, " "))
	u.Write(".bash_profile", `PATH=$HOME/bin:$PATH`)
	u.Check(os.Mkdir(u.Path("state"), 0o700))
	u.Check(os.Mkdir(u.Path("bin"), 0o700))
	standin.Install(t, system, u.Path("bin"))
	return u
}

func TestPBSConforms(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := withStandIn(t, "pbs", "n1", "n2")
		return conformance.System{
			User: u, Name: "pbs", Native: []string{"-q", "main", "-A", "lab"},
			Refused: []string{"-q", "absent"}, Refusal: "qsub: Unknown queue",
			Stuck: []string{"-q", "stopped"}, Delay: "PBS says Q",
			Jobs:   func() int { return len(strings.Fields(u.Run("qselect"))) },
			Remove: func(p client.Pilot) { u.Run("qdel", p.BatchID) },
		}
	})
}

func TestCobaltConforms(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := withStandIn(t, "cobalt", "localhost")
		return conformance.System{
			User: u, Name: "cobalt", Native: []string{"-q", "main", "-A", "lab"},
			Refused: []string{"-q", "absent"}, Refusal: "absent",
			Stuck: []string{"-q", "stopped"}, Delay: "Cobalt says queued",
			Jobs:   func() int { return strings.Count(u.Try("qstat", "--header", "JobName").Stdout(), "muster-") },
			Remove: func(p client.Pilot) { u.Run("qdel", p.BatchID) },
		}
	})
}

func TestLSFConforms(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := withStandIn(t, "lsf", "n1", "n2")
		return conformance.System{
			User: u, Name: "lsf", Native: []string{"-q", "main", "-P", "lab"},
			Refused: []string{"-q", "absent"}, Refusal: "absent: No such queue",
			Stuck: []string{"-q", "stopped"}, Delay: "LSF says PEND (The queue is inactivated by the administrator)",
			Jobs:   func() int { return strings.Count(u.Run("bjobs", "-noheader"), "\n") },
			Remove: func(p client.Pilot) { u.Run("bkill", p.BatchID) },
		}
	})
}

func TestFluxConforms(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := withStandIn(t, "flux", "n1", "n2")
		return conformance.System{
			User: u, Name: "flux", Native: []string{"-q", "main"},
			Refused: []string{"-q", "absent"}, Refusal: "Invalid queue 'absent'",
			Stuck: []string{"--urgency=hold"}, Delay: "Flux says SCHED (held)",
			Jobs:   func() int { return strings.Count(u.Run("flux", "jobs", "--json"), "jobid") },
			Remove: func(p client.Pilot) { u.Run("flux", "cancel", p.BatchID) },
		}
	})
}

func TestMesosConforms(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) conformance.System {
		u := harness.New(t)
		master := mesos.Start(t, []string{"lab"}, mesos.Agent{Host: "m1", CPUs: 4, MemoryMB: 4096})
		small := mesos.Start(t, nil, mesos.Agent{Host: "m2", CPUs: 1, MemoryMB: 4096})
		return conformance.System{
			User: u, Name: "mesos", Native: []string{"--master", master.Follower(), "--role", "lab"},
			Refused: []string{"--master", master.Address(), "--role", "absent"}, Refusal: "absent",
			Stuck: []string{"--master", small.Address()}, Delay: "no offer",
			Jobs:   func() int { return master.Frameworks() + small.Frameworks() },
			Remove: func(client.Pilot) { master.Kill(master.Tasks()[0].ID) },
		}
	})
}

func TestEveryHostOfAPBSJobTakesPart(t *testing.T) {
	u := withStandIn(t, "pbs", "n1", "n2", "n3")
	u.Write("job.sh", fmt.Sprintf(`#!/bin/sh
cd "$PBS_O_WORKDIR"
%[1]s run --workspace ws --nodes 3 --shell 'echo $MUSTER_NODE $OMP_NUM_THREADS' >out 2>err
`, harness.Binary))
	const resources = "select=1:ncpus=4:mpiprocs=4:mem=2gb+2:ncpus=2:mem=1gb,place=scatter,walltime=1:00:00"
	u.Run("qsub", "-v", "MUSTER_LISTEN", "-W", "block=true", "-l", resources, "job.sh")
	u.Equal(u.Lines("out"), []string{"n1 1", "n2 1", "n3 1"})
	u.NotContains(u.Read("err"), "warning")
	offers := map[string]string{}
	for _, node := range harness.List[client.Node](u, "nodes", "--all") {
		offers[node.Name] = fmt.Sprintf("%v %v %.0f", node.CPUs, node.MemoryMiB, node.Ends.Sub(*node.Joined).Hours())
	}
	cpus := func(granted int) int { return min(granted, u.Number(strings.TrimSpace(u.Run("nproc")))) }
	u.Equal(offers, map[string]string{
		"n1": fmt.Sprint(cpus(4), " 2048 1"),
		"n2": fmt.Sprint(cpus(2), " 1024 1"),
		"n3": fmt.Sprint(cpus(2), " 1024 1"),
	})
}

func TestAgentsOnPBSEndWithAKilledRun(t *testing.T) {
	agentsEndWithAKilledRun(withStandIn(t, "pbs", "n1", "n2"), "qsub -f -v MUSTER_LISTEN -l select=2,place=scatter job.sh")
}

// agentsEndWithAKilledRun submits job.sh, for two nodes, with a shell command.
func agentsEndWithAKilledRun(u *harness.User, submit string) {
	open := u.Gate("gate")
	u.Write("job.sh", "#!/bin/sh\n"+harness.Binary+` run --nodes 2 --shell 'setsid sleep 999 & echo >>started; wait' &
echo $! >pid; wait; flock -s gate echo >ended
`)
	u.Run("sh", "-c", submit)
	u.AwaitLines("started", 2)
	u.Run("kill", "-9", u.AwaitLines("pid", 1)[0])
	u.Await("the agents and tasks to end while the job lasts", func() bool {
		all := fmt.Sprint(u.Processes())
		return !strings.Contains(all, "sleep 999") && !strings.Contains(all, "agent")
	})
	open()
	u.AwaitLines("ended", 1)
}

func TestAPBSPoolOfSeveralNodes(t *testing.T) {
	u := withStandIn(t, "pbs", "n1", "n2")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "pbs", "--nodes", "2", "--gpus", "1", "--time", "10m")
	output := u.Muster("run", "--nodes", "2", "--gpus", "1", "printenv", "MUSTER_NODE")
	u.Equal(harness.SortedLines(output), []string{"n1", "n2"})
}

func TestTfrunOnMesos(t *testing.T) {
	u := harness.New(t).With("MUSTER_WORKSPACE=")
	master := mesos.Start(t, []string{"lab"},
		mesos.Agent{Host: "cpu", CPUs: 2, MemoryMB: 4096},
		mesos.Agent{Host: "gpu", CPUs: 8, MemoryMB: 4096, GPUs: 2})
	const script = `echo {job_name} {task_index} $MUSTER_CPUS $(echo {worker_hosts} | tr , ' ' | wc -w); ` +
		`test {job_name} = worker || sleep 999`
	output := u.With("DOCKER_IMAGE=tensorflow/tensorflow").Muster(
		"tfrun", "-m", master.Address(), "-r", "lab", "-n", "mnist", "-V", "/data:/in",
		"-w", "2", "-s", "1", "-Cw", "3", "-Gw", "1", "-Cs", "0.5", "--worker-logs", "*", "--", script)
	u.Equal(harness.SortedLines(output), []string{"[worker:0] worker 0 3 2", "[worker:1] worker 1 3 2"})
	var launched []string
	for _, task := range master.Tasks() {
		launched = append(launched, fmt.Sprintln(task.FrameworkName, task.Role, task.CPUs, task.GPUs, task.MemoryMB))
		u.Contains(string(task.Container), "tensorflow/tensorflow", `"/in"`, "/etc/passwd")
	}
	u.Equal(harness.SortedLines(strings.Join(launched, "")),
		[]string{"mnist lab 0.5 0 1024", "mnist lab 3 1 1024", "mnist lab 3 1 1024"})
	u.Equal(master.Frameworks(), 0)

	u.With("MESOS_MASTER="+master.Address(), "DOCKER_IMAGE=tf").
		Start("muster", "tfrun", "-r", "lab", "-C", "docker", "-w", "1", "-s", "0", "exit 3").Expect(3)
	u.Start("muster", "tfrun", "-m", master.Address(), "-r", "absent", "-w", "1", "-s", "0", "true").Expect(125, "absent")
	u.Equal(len(master.Tasks()), 4)
	u.Equal(master.Frameworks(), 0)
}

func TestAKilledTfrunLeavesNothingOnMesos(t *testing.T) {
	u := harness.New(t)
	master := mesos.Start(t, nil, mesos.Agent{Host: "m", CPUs: 2, MemoryMB: 4096})
	for _, up := range []bool{false, true} {
		if up {
			u.Muster("up")
		}
		run := u.Start("muster", "tfrun", "-m", master.Address(), "-w", "1", "-s", "0", "echo started; sleep 999")
		u.Await("the worker", func() bool { return run.Stdout() != "" })
		run.Signal(syscall.SIGKILL)
		u.Await("its end", func() bool {
			return master.Frameworks() == 0 && !strings.Contains(fmt.Sprint(u.Processes()), "sleep 999")
		})
	}
}
