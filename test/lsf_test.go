package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestEveryHostOfAnLSFJobTakesPart(t *testing.T) {
	u := withStandIn(t, "lsf", "n1", "n2", "n3")
	u.Write("state/lsf.conf", "LSF_UNIT_FOR_LIMITS=GB\n")
	u.Write("state/lsb.params", "\tRESOURCE_RESERVE_PER_TASK = Y\n")
	const task = `echo $MUSTER_NODE $LSB_JOBID $LSB_DEFAULTPROJECT $LSB_MCPU_HOSTS $LSF_PM_TASKID`
	u.With("LSB_DEFAULTPROJECT=lab").Run("bsub", "-K", "-o", "out", "-W", "1:00", "-n", "6",
		"-R", "span[ptile=2] rusage[mem=1]", "muster run --workspace ws --nodes 3 --shell '"+task+"' 2>err")
	u.Equal(u.Lines("out"), []string{"n1 1 lab", "n2 1 lab", "n3 1 lab"})
	u.NotContains(u.Read("err"), "warning")
	cpus := min(2, u.Number(strings.TrimSpace(u.Run("nproc"))))
	for _, node := range harness.List[client.Node](u, "nodes", "--all") {
		offer := fmt.Sprintf("%s %v %v %.0f", node.System, node.CPUs, node.MemoryMiB, node.Ends.Sub(*node.Joined).Hours())
		u.Equal(offer, fmt.Sprint("lsf ", cpus, " 2048 1"))
	}
}

func TestAnLSFPoolOfSeveralNodes(t *testing.T) {
	u := withStandIn(t, "lsf", "n1", "n2")
	u.Write("state/lsf.conf", "LSF_UNIT_FOR_LIMITS=KB\n")
	u.With("BSUB_QUIET=1", "TOKEN=the server's own").Muster("up")
	u.Muster("pool", "add", "p", "--on", "lsf", "--nodes", "2", "--gpus", "1", "--mem", "1G", "--time", "10m")
	output := u.Muster("run", "--nodes", "2", "--gpus", "1", "--mem", "1G",
		"--shell", "echo $MUSTER_NODE $CUDA_VISIBLE_DEVICES")
	u.Equal(harness.SortedLines(output), []string{"n1 1", "n2 1"})
	u.NotContains(u.Read("state/jobs.json"), "TOKEN")
	u.NotContains(u.Run("ls", "state"), "mail")
}

func TestATaskThatLSFHasStoppedHasNotSucceeded(t *testing.T) {
	for name, stop := range map[string][]string{"Killed": {"bkill", "1"}, "RunLimit": {"bmod", "-W", "1", "1"}} {
		t.Run(name, func(t *testing.T) {
			u := withStandIn(t, "lsf", "n1", "n2")
			u.With("STANDIN_MINUTE=10ms").Muster("up", "--poll", "1s")
			u.Muster("pool", "add", "p", "--on", "lsf", "--nodes", "2", "--time", "1000h")
			u.Muster("submit", "--array", "1-2", "--shell",
				`test {attempt} = 1 || exit 0; test {index} = 1 && trap "exit 0" INT USR2; echo >>started; sleep 999 & wait`)
			u.AwaitLines("started", 2)
			u.Run(stop...)
			u.Muster("wait", "1")
			for _, task := range u.Tasks("1") {
				u.Equal(task.Attempts > 1, true)
			}
		})
	}
}

func TestAgentsOnLSFEndWithAKilledRun(t *testing.T) {
	agentsEndWithAKilledRun(withStandIn(t, "lsf", "n1", "n2"), "bsub -o log -n 2 <job.sh")
}
