//go:build lab && built

package built

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/test/harness"
)

var allNodes = []string{"node1", "node2", "node3"}

// saver catches SIGTERM and exits with 0, though its work is not done.
const saver = "#!/bin/bash\ntrap 'echo >>saved; exit 0' TERM\nhostname >>started\nsleep 999 & wait\n"

func onEach(t *testing.T, test func(s site, system string)) {
	t.Run("pbs", func(t *testing.T) { test(onPBS(t), "pbs") })
	t.Run("cobalt", func(t *testing.T) { test(onCobalt(t), "cobalt") })
}

// submit runs a script as a job of the user's own, and returns its id.
func (s site) submit(request []string, script string) string {
	s.Write("job.sh", fmt.Sprintf("#!/bin/bash -l\ncd %s\nexec 2>err\nexport MUSTER_WORKSPACE=$PWD/ws PATH=%s:$PATH\n%s\n",
		text.ShellJoin(s.Home), filepath.Dir(harness.Binary), script))
	return strings.TrimSpace(s.Run(slices.Concat([]string{"qsub"}, request, []string{"job.sh"})...))
}

func (s site) awaitNoNodes() {
	s.T.Helper()
	s.Await("the nodes to leave", func() bool { return len(s.Nodes()) == 0 })
}

func TestRunUsesEveryNodeOfAJobUntilItsEnd(t *testing.T) {
	onEach(t, func(s site, _ string) {
		s.submit(s.request("01:00:00"), `muster run --nodes 3 --shell 'echo $(hostname) $MUSTER_NODE' >out; echo $? >status`)
		s.Equal(s.AwaitLines("status", 1), []string{"0"})
		s.Equal(s.Lines("out"), []string{"node1 node1", "node2 node2", "node3 node3"})
		s.NotContains(s.Read("err"), "warning")
		s.awaitNoJobs()
		for _, node := range harness.List[client.Node](s.User, "nodes", "--all") {
			if node.Ends == nil {
				s.T.Fatalf("%s does not know when the job ends", node.Name)
			}
			s.Equal(fmt.Sprintf("%.1f", node.Ends.Sub(*node.Joined).Hours()), "1.0")
		}
	})
}

func TestAGangOnAPoolOfThreeNodes(t *testing.T) {
	onEach(t, func(s site, system string) {
		s.Muster("up")
		s.Muster("pool", "add", "p", "--on", system, "--nodes", "3", "--time", "10m", "--idle", "1s")
		s.Equal(harness.SortedLines(s.Muster("run", "--nodes", "3", "hostname")), allNodes)
		s.awaitNoJobs()
		s.Equal(s.Pilots()[0].Reason, "idle for 1s")
	})
}

func TestAGangsPilotWithABadNodeFails(t *testing.T) {
	onEach(t, func(s site, system string) {
		s.Muster("up")
		s.Muster("pool", "add", "p", "--on", system, "--nodes", "3", "--time", "10m",
			"--check", `test $(hostname) != node2 || { echo no disk; false; }`)
		s.Start("muster", "run", "--nodes", "3", "true").AwaitStderr("a pilot failed: node node2: its --check failed")
	})
}

// startSavers fills three nodes with tasks, and returns their number.
func (s site) startSavers() int64 {
	const tasks = 30
	s.Write("saver", saver)
	s.Muster("submit", "--array", fmt.Sprint("1-", tasks), "--cpus", "0.1", "./saver")
	s.Equal(slices.Compact(s.AwaitLines("started", tasks)), allNodes)
	return tasks
}

func TestATaskThatQdelStopsInAPilotHasNotSucceeded(t *testing.T) {
	onEach(t, func(s site, system string) {
		s.Muster("up", "--poll", "1s")
		s.Muster("pool", "add", "p", "--on", system, "--nodes", "3", "--cpus", "1", "--time", "1h", "--max-pilots", "1")
		tasks := s.startSavers()
		s.Muster("pool", "pause", "p")
		s.remove(s.Pilots()[0])
		s.awaitNoNodes()
		s.Equal(s.Status().Tasks.Waiting, tasks)
		s.Await("only the server to be left", func() bool { return len(s.Processes()) == 1 })
	})
}

func TestATaskThatQdelStopsInTheUsersJobHasNotSucceeded(t *testing.T) {
	onEach(t, func(s site, _ string) {
		s.Muster("up", "--poll", "1s")
		id := s.submit(s.request("01:00:00"), "muster up --here --cpus 1 && sleep 999")
		tasks := s.startSavers()
		s.Run("qdel", id)
		s.awaitNoNodes()
		s.Equal(s.Status().Tasks.Waiting, tasks)
		s.Await("only the server to be left", func() bool { return len(s.Processes()) == 1 })
	})
}

func TestAgentsEndWithTheScriptOfTheirJob(t *testing.T) {
	onEach(t, func(s site, _ string) {
		s.Muster("up", "--poll", "1s")
		end := s.Gate("gate")
		s.submit(s.request("01:00:00"), "muster up --here --cpus 1 && flock -s gate true")
		tasks := s.startSavers()
		end()
		s.awaitNoNodes()
		s.Equal(s.Status().Tasks.Waiting, tasks)
		s.Await("only the server to be left", func() bool { return len(s.Processes()) == 1 })
	})
}

func TestTasksAreWarnedBeforeTheWalltimeEnds(t *testing.T) {
	shortest := map[string]string{"pbs": "00:00:40", "cobalt": "00:05:00"}
	onEach(t, func(s site, system string) {
		s.Timeout = 6 * time.Minute
		s.Muster("up", "--poll", "1s")
		s.submit(s.request(shortest[system]), "muster up --here --cpus 1 && sleep 999")
		tasks := s.startSavers()
		s.AwaitLines("saved", int(tasks))
		s.Equal(len(s.jobs()), 1)
		s.awaitNoJobs()
		s.awaitNoNodes()
		s.Equal(s.Status().Tasks.Waiting, tasks)
	})
}

func TestATaskThatIgnoresSIGTERMEndsWithItsJob(t *testing.T) {
	onEach(t, func(s site, system string) {
		s.Muster("up", "--poll", "1s")
		s.Muster("pool", "add", "p", "--on", system, "--nodes", "3", "--cpus", "1", "--time", "1h", "--max-pilots", "1")
		s.Muster("submit", "--array", "1-3", "--shell", "trap '' TERM; setsid sleep 999 & hostname >>started; sleep 999")
		s.Equal(s.AwaitLines("started", 3), allNodes)
		s.Muster("pool", "pause", "p")
		s.remove(s.Pilots()[0])
		s.awaitNoJobs()
		s.Await("only the server to be left", func() bool { return len(s.Processes()) == 1 })
	})
}
