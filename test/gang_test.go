package test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestAGangEndsAsOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		last     string
		code     int
		messages []string
	}{
		"success": {"exit 0", 0, nil},
		"failure": {"echo diverged >&2; exit 3", 3, []string{"failed: worker:1 on c: exit code 3", "| diverged"}},
		"crash":   {"kill -KILL $$", 137, []string{"worker:1 on c: killed by signal 9"}},
	} {
		t.Run(name, func(t *testing.T) {
			u, _ := withNodes(t, "a", "b", "c")
			open := u.Gate("gate")
			// Worker 0 ends only if worker 1 succeeds, and ignores SIGTERM as TensorFlow's do.
			first := "flock -s gate true"
			if c.code != 0 {
				first = "trap '' TERM; echo bystander >&2; sleep 999"
			}
			script := "echo $$ >>pids; case {role}{rank} in ps0) sleep 999;; " +
				"worker0) " + first + ";; *) flock -s gate true; " + c.last + ";; esac"
			run := u.Start("muster", "run", "--role", "ps=1", "--role", "worker=2", "--service", "ps",
				"--grace", "100ms", "--shell", script)
			pids := u.AwaitLines("pids", 3)
			open()
			run.Expect(c.code, c.messages...)
			u.Equal(anyAlive(u, pids), false)
			u.NotContains(u.Muster("why", "1"), "bystander")
			u.Equal(u.Tasks("1")[0].Nodes, []string{"a", "b", "c"})
		})
	}
}

func TestAMissingProgramStopsTheGang(t *testing.T) {
	u, _ := withNodes(t, "a", "b")
	u.Write("job.toml", `[[role]]
name = 'ps'
service = true
command = ['sleep', '999']
[[role]]
name = 'worker'
command = ['./absent']
`)
	u.Start("muster", "run", "-f", "job.toml").Expect(127, `worker:0 on b: could not start: "./absent" does not exist`)
}

func TestNoMemberStartsUntilAllCan(t *testing.T) {
	u, _ := withNodes(t, "a", "b")
	open := u.Gate("gate")
	u.Muster("submit", "--shell", "flock -s gate true; echo first >>order")
	u.AwaitRunning(1)
	u.Muster("submit", "--nodes", "2", "--shell", "echo gang >>order")
	u.Muster("submit", "--shell", "echo later >>order")
	u.Contains(u.Muster("why", "2"), "holds room on")
	u.Contains(u.Muster("why", "3"), "room is held for a gang of job 2")
	open()
	u.Muster("wait", "2", "3")
	u.Equal(strings.Fields(u.Read("order"))[:2], []string{"first", "gang"})
}

func TestTheLossOfANodeRestartsTheWholeGang(t *testing.T) {
	u, agents := withNodes(t, "a", "b")
	u.Muster("submit", "--nodes", "2", "--shell",
		`touch "$MUSTER_SCRATCH/file"; echo $$ >>pids{attempt}; test {attempt} = 2 || sleep 999`)
	pids := u.AwaitLines("pids1", 2)
	u.Check(syscall.Kill(childOf(u, agents[1].PID()), syscall.SIGKILL))
	u.Await("the other member to be stopped", func() bool { return !anyAlive(u, pids) })
	u.Agent("c", "--cpus", "1")
	u.Muster("wait", "1")
	task := u.Tasks("1")[0]
	u.Equal(len(u.Lines("pids2")), 2)
	u.Equal(task.Nodes, []string{"a", "c"})
	u.Contains(task.Earlier[0].Reason, "lost with its node: node b")

	u.Muster("down")
	u.AwaitNoProcesses()
	left, err := os.ReadDir(u.Path("tmp"))
	u.Check(err)
	u.Equal(len(left), 0)
}

func TestAGangRunsOnThroughAServerCrash(t *testing.T) {
	u, _ := withNodes(t, "a", "b", "c")
	open := u.Gate("gate")
	u.Muster("submit", "--role", "ps=1", "--role", "worker=2", "--service", "ps", "--shell",
		"echo $$ >>started; test {role} = ps && sleep 999; flock -s gate true; echo $$ | tee -a ended")
	started := u.AwaitLines("started", 3)
	killServer(u)
	open()
	ended := u.AwaitLines("ended", 2)
	u.Muster("up")
	u.Muster("wait", "1")
	u.Equal(harness.SortedLines(u.Muster("logs", "1", "--label=false")), ended)
	u.Equal(u.Lines("started"), started)
	u.Equal(anyAlive(u, started), false)
}

func TestCancelStopsEveryMember(t *testing.T) {
	u, _ := withNodes(t, "a", "b")
	run := u.Start("muster", "run", "--nodes", "2", "--shell", "setsid sleep 999 & echo $! >>pids; wait")
	pids := u.AwaitLines("pids", 2)
	run.Signal(syscall.SIGINT)
	run.Expect(1, "cancelled")
	u.Equal(anyAlive(u, pids), false)
	u.Equal(slices.ContainsFunc(u.Nodes(), func(n client.Node) bool { return n.State != "idle" }), false)
}

func TestAPoolBuysEnoughNodesForAGang(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "2", "--max-pilots", "5")
	u.Equal(len(harness.SortedLines(u.Muster("run", "--ranks", "5", "echo", "{rank}"))), 5)
	u.Equal(len(u.Pilots()), 3)
}

func TestTheManualsGangFile(t *testing.T) {
	u := harness.New(t)
	u.Write("training.toml", exampleIn(u, "training.toml", "gangs.md"))
	u.Contains(u.Muster("run", "-f", "training.toml", "--label"), "[worker:1] rank 1 trains against 127.0.0.1:")
}

func TestAGangThatFitsIsNotTakenForOneThatNearlyDoes(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "4", "--mem", "8195M")
	for _, memory := range []string{"4100M", "4096M"} {
		u.Write("job.toml", "command = 'true'\n[[role]]\nname = 'w'\nranks = 2\nmem = '"+memory+"'\n")
		u.Muster("submit", "-f", "job.toml")
	}
	u.Muster("wait", "2")
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
}
