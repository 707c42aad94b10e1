//go:build lab && built

package built

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/conformance"
	"github.com/muster-hpc/muster/test/harness"
)

func onPBS(t *testing.T) site {
	u := logIn(t, "LAB_PBS_BIN", "it's a test ")
	return site{
		User: u,
		request: func(walltime string) []string {
			return pbsRequest("select=3:ncpus=1,place=scatter,walltime=" + walltime)
		},
		jobs: func() []string { return strings.Fields(u.Run("qselect")) },
	}.emptyAtEnd()
}

func pbsRequest(resources string) []string {
	return []string{"-f", "-o", "/dev/null", "-j", "oe", "-l", resources}
}

func TestPBSConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		s := onPBS(t)
		return conformance.System{
			User: s.User, Name: "pbs", Native: []string{"-q", "workq", "-A", "lab"},
			Refused: []string{"-q", "absent"}, Refusal: "qsub: Unknown queue",
			Stuck: []string{"-q", "stopped"}, Delay: "PBS says Q",
			Jobs: func() int { return len(s.jobs()) }, Remove: s.remove,
		}
	})
}

func TestTasksOnEveryHostHaveTimeToSaveAfterQdel(t *testing.T) {
	s := onPBS(t)
	s.Write("saver", `#!/usr/bin/perl
$SIG{TERM} = "IGNORE";
$SIG{USR1} = sub { sleep 3 if $ENV{MUSTER_NODE} ne "node1"; exec "hostname >>saved" };
system "echo >>started";
sleep 1 while 1;
`)
	s.Muster("up", "--poll", "1s")
	s.Muster("pool", "add", "p", "--on", "pbs", "--nodes", "3", "--cpus", "1", "--time", "1h", "--max-pilots", "1")
	s.Muster("submit", "--array", "1-3", "--signal", "USR1@5m", "./saver")
	s.AwaitLines("started", 3)
	s.Muster("pool", "pause", "p")
	s.remove(s.Pilots()[0])
	s.awaitNoJobs()
	s.Equal(s.Lines("saved"), allNodes)
	s.awaitNoNodes()
	s.Equal(s.Status().Tasks.Waiting, int64(3))
}

// offers runs a task on each node of a job, and says where each node was and what it offered.
func (s site) offers(nodes int, chunks string) (offers []string) {
	s.submit(pbsRequest("select="+chunks),
		fmt.Sprintf(`muster run --nodes %d --shell 'echo $MUSTER_NODE on $(hostname)' >out; echo $? >status`, nodes))
	s.Equal(s.AwaitLines("status", 1), []string{"0"})
	s.awaitNoJobs()
	for _, node := range harness.List[client.Node](s.User, "nodes", "--all") {
		s.Contains(s.Read("out"), node.Name+" on "+node.Name)
		offers = append(offers, fmt.Sprint(node.Name, " ", node.CPUs, " ", node.MemoryMiB))
	}
	return slices.Sorted(slices.Values(offers))
}

func TestAHostOffersTheSumOfItsChunks(t *testing.T) {
	s := onPBS(t)
	const chunks = "1:host=node2:mem=1gb:mpiprocs=3+1:host=node1:mem=300mb+1:host=node2:mem=512mb"
	s.Equal(s.offers(2, chunks), []string{"node1 1 300", "node2 2 1536"})
}

func TestAFirstChunkWithNoRanksIsLeftToTheScript(t *testing.T) {
	s := onPBS(t)
	s.Equal(s.offers(2, "1:mpiprocs=0+2:mem=1gb,place=scatter"), []string{"node2 1 1024", "node3 1 1024"})
}

func TestAPilotThatCanNeverRunFails(t *testing.T) {
	s := onPBS(t)
	s.Muster("up", "--poll", "1s")
	s.Muster("pool", "add", "p", "--on", "pbs", "--nodes", "4", "--time", "10m")
	s.Start("muster", "run", "true").AwaitStderr("Can Never Run: Not enough total nodes available")
	s.Await("the pilot to fail", func() bool { return s.Pilots()[0].State == "failed" })
}
