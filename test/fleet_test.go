package test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func nodeNamed(u *harness.User, name string) client.Node {
	nodes := harness.List[client.Node](u, "nodes", "--all")
	return nodes[slices.IndexFunc(nodes, func(n client.Node) bool { return n.Name == name })]
}

func TestDrainedNodesFinishTheirTasksAndGetNoOthers(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "2", "--attr", "rack=7")
	u.Agent("b", "--cpus", "1", "--attr", "rack=8")
	open := u.Gate("gate")
	u.Muster("submit", "--require", "rack == 7", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Start("muster", "drain", "-c", "Rack < 8", "--reason", "too hot").Expect(0, "draining 1 node: a")
	u.Equal(nodeNamed(u, "a").State, "draining")
	u.Equal(nodeNamed(u, "a").Reason, "too hot")
	u.Equal(u.Muster("run", "--array", "1-3", "printenv", "MUSTER_NODE"), "b\nb\nb\n")
	open()
	u.Muster("wait", "1")

	killServer(u)
	u.Muster("up")
	u.Equal(nodeNamed(u, "a").State, "drained")
	waiting := u.Start("muster", "run", "--cpus", "2", "printenv", "MUSTER_NODE")
	waiting.AwaitStderr("are drained, a among them (too hot)")
	u.Muster("undrain", "a")
	u.Equal(waiting.Expect(0).Stdout(), "a\n")
}

// withRunningTask returns a user whose pool has one pilot, with a task that blocks in its first attempt.
func withRunningTask(t *testing.T) (u *harness.User, finish func()) {
	u = harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "1")
	finish = u.Gate("gate")
	u.Muster("submit", "--shell", "echo {attempt} >>started; test {attempt} = 2 || flock -s gate true")
	u.AwaitLines("started", 1)
	u.AwaitRunning(1)
	return u, finish
}

func TestEachTypeOfOffOnARunningTask(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// orders has the flags of each `muster off`. All but the last leave the task running.
		orders  []string
		evicted bool
	}{
		"fast":                       {[]string{"--type fast"}, true},
		"graceful, in time":          {[]string{"--grace 1h"}, false},
		"graceful, too slow":         {[]string{"--grace 300ms"}, true},
		"peaceful":                   {[]string{"--type peaceful"}, false},
		"graceful leaves a peaceful": {[]string{"--type peaceful", "--grace 0s"}, false},
		"force-graceful does not":    {[]string{"--type peaceful", "--type force-graceful --grace 0s"}, true},
		"fast overtakes a graceful":  {[]string{"--grace 1h", "--type fast"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			u, finish := withRunningTask(t)
			for _, flags := range c.orders {
				u.Equal(u.Nodes()[0].Running, 1)
				u.Start(strings.Fields("muster off --all "+flags)...).Expect(0, "pool p will refill")
			}
			if !c.evicted {
				u.Start("muster", "wait", "--timeout", "700ms", "1").Expect(124)
				u.Equal(u.Nodes()[0].State, "draining")
				u.Equal(u.Read("started"), "1\n")
				finish()
			}
			u.Muster("wait", "1")
			task := u.Tasks("1")[0]
			u.Equal(task.Attempts == 2, c.evicted)
			if c.evicted {
				u.Equal(task.Earlier[0].Reason, "evicted: it was turned off")
			}
			u.Await("the pilot to be given back", func() bool { return u.Pilots()[0].GivenBack })
			u.Equal(u.Pilots()[0].State, "ended")
			u.Equal(u.Pilots()[0].Reason, "it was turned off")
		})
	}
}

func TestOffOfAPool(t *testing.T) {
	u, _ := withRunningTask(t)
	bystander := u.Agent("other", "--cpus", "0.5")
	u.Start("muster", "off").Expect(2, "nothing is selected")
	u.Start("muster", "off", "othre").Expect(2, `did you mean "other"`)
	u.Start("muster", "off", "-c", "").Expect(2, "it is empty")
	u.Start("muster", "off", "--all", "--type", "kind").Expect(2, "choose from graceful")
	targets := harness.List[client.OffTarget](u, "off", "--pool", "p", "--type", "fast", "--dry-run")
	u.Equal(len(targets), 1)
	u.Equal(targets[0].Tasks, []string{"1.0"})
	u.Equal(u.Nodes()[0].State, "busy")

	u.Start("muster", "off", "--pool", "p", "--type", "fast", "--wait").Expect(0, "pool p is paused")
	u.Equal(len(u.Nodes()), 1)
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
	u.Contains(u.Muster("why", "1"), "pool p is paused")
	u.Muster("off", "other", "--wait")
	bystander.Expect(0)
}

func TestGlideinOff(t *testing.T) {
	u := harness.New(t)
	elsewhere := u.With("MUSTER_WORKSPACE=" + u.Path("elsewhere"))
	defer elsewhere.Muster("down")
	for user, pools := range map[*harness.User][]string{u: {"main", "other"}, elsewhere: {"main"}} {
		user.Muster("up")
		for _, pool := range pools {
			user.Muster("pool", "add", pool, "--on", "local", "--cpus", "1", "--min-pilots", "3", "--attr", "GLIDEIN_Site=north")
		}
		user.Await("the pilots", func() bool { return len(user.Nodes()) == 3*len(pools) })
	}
	u.Muster("pool", "pause", "main")
	nodes := harness.List[client.Node](u, "nodes", "-c", `GLIDECLIENT_Name =?= "muster.main" && State == "Unclaimed"`)
	u.Check(os.Symlink(harness.Binary, u.Path("glidein_off")))
	off := func(words ...string) *harness.Command {
		frontend := elsewhere.With("FE_WORK_DIR="+u.Workspace, "FE_GROUP_NAME=main")
		return frontend.Start(append([]string{"./glidein_off"}, words...)...)
	}
	off().Expect(9, "ERROR: Exception msg no selection")
	off("-x", "-t", "kind").Expect(9, "unknown off type")
	off("-const", "1 +").Expect(9, "column")
	off("--nonsense").Expect(2)
	off("-addr", elsewhere.Nodes()[0].Handle).Expect(9, "ERROR: Exception msg No glideins matched your selection")

	out := off("-fast", "-p", "1", "-a", nodes[0].Handle, "--const=false", nodes[1].Name).Expect(0).Stdout()
	const sending = "Sending off to glidein master at "
	u.Equal(out, sending+nodes[0].Handle+"\n"+sending+nodes[1].Handle+"\n")
	u.Await("two pilots to end", func() bool { return len(u.Nodes()) == 4 })
	u.Equal(off("-q", "-peaceful", "-constraint", `GLIDEIN_Site == "NORTH"`).Expect(0).Stdout(), "")
	u.Await("the last to end", func() bool { return len(u.Nodes()) == 3 })
	u.Equal(u.Nodes()[0].Pool, "other")
	u.Equal(len(elsewhere.Nodes()), 3)
}

// saver counts to its argument, a step every tenth of a second, and keeps its count when it is warned.
const saver = `#!/bin/bash
count=$(cat "saved$RANK" 2>/dev/null || echo 0)
trap 'echo $count >"saved$RANK"; echo $MUSTER_ATTEMPT >>warned; exit 0' USR1
echo $MUSTER_ATTEMPT >>started
while ((count < $1)); do sleep 0.1; ((count++)); done
`

func TestAWarningBeforeThePilotEnds(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Write("saver", saver)
	u.Muster("submit", "--name", "long", "--min-time", "30s", "touch", "ran")
	// The shell around it has no handler, and must not be killed before it has saved.
	u.Muster("submit", "--name", "saver", "--signal", "USR1@5s", "--shell", "./saver 100000; true")
	u.Muster("submit", "--name", "plain", "sleep", "999")
	agent := u.Agent("brief", "--cpus", "3", "--time", "10s")
	u.AwaitLines("warned", 1)
	u.Await("both tasks to wait again", func() bool { return u.Status().Tasks.Waiting == 3 })
	u.Equal(agent.Exited(), false)
	for _, name := range []string{"saver", "plain"} {
		task := u.Tasks(name)[0]
		u.Equal(task.Attempts, 1)
		u.Equal(task.Reason, "evicted: its pilot was about to end")
	}
	u.Equal(u.Tasks("long")[0].Attempts, 0)
}

func TestAGangThatSavesRunsOnThroughSeveralPilots(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Write("saver", saver)
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "2", "--time", "1h2s")
	// A pilot that it has used up is replaced at once, not at its time limit.
	u.Muster("run", "--ranks", "2", "--signal", "USR1@1h", "./saver", "30")
	attempts := u.Tasks("1")[0].Attempts
	u.Equal(attempts > 1, true)
	u.Equal(len(u.Pilots()) >= attempts, true)
	u.NotContains(u.Muster("status"), "warning")
}

func TestAGracefulOffGivesTheWarningToo(t *testing.T) {
	u, _ := withNodes(t, "a")
	u.Write("saver", saver)
	u.Muster("submit", "--signal", "USR1@2h", "./saver", "100000")
	u.AwaitLines("started", 1)
	u.Muster("off", "a", "--grace", "1h", "--wait")
	u.Equal(u.Read("warned"), "1\n")
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
}

func TestANodeThatFailsItsCheckTakesNoWork(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("bad", "--check", "echo no scratch disk >&2; exit 3")
	u.Agent("good", "--check", "true")
	u.Equal(u.Muster("run", "--array", "1-2", "printenv", "MUSTER_NODE"), "good\ngood\n")
	u.Equal(nodeNamed(u, "bad").Reason, "its --check failed (exit status 3)\nno scratch disk")

	u.Muster("pool", "add", "p", "--on", "local", "--setup", "export DISK=absent",
		"--check", `test -d "$DISK" || { echo "no $DISK"; false; }`)
	run := u.Start("muster", "run", "--pool", "p", "true")
	run.AwaitStderr("no absent")
	u.Muster("pool", "set", "p", "--check", "true")
	run.Expect(0)
}

func TestABrokenNodeDoesNotEatTheQueue(t *testing.T) {
	u, _ := withNodes(t, "bad", "b", "c")
	u.Start("muster", "run", "--array", "1-300", "--retries", "2", "--shell", "test $MUSTER_NODE != bad && sleep 0.02").
		Expect(0, "node bad has been drained: it failed", "other nodes do not (exit code 1)", "300 succeeded")
	u.Equal(nodeNamed(u, "bad").State, "drained")

	u.Muster("undrain", "bad")
	u.Start("muster", "run", "--array", "1-300", "--retries", "2", "false").Expect(1, "300 failed")
	u.Equal(len(harness.List[client.Node](u, "nodes", "-c", `state == "idle"`)), 3)
}

func TestDrainAndUndrainTellWhatTheyHaveDone(t *testing.T) {
	u, _ := withNodes(t, "a", "b")
	u.Gate("gate")
	u.Muster("submit", "--require", `name == "a"`, "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Start("muster", "undrain", "a").Expect(0, "nothing to undrain")
	u.Muster("drain", "a", "--reason", "too hot")
	u.Start("muster", "drain", "--all", "--reason", "later").Expect(0, "node a was drained already", "too hot")
	u.Equal([]string{nodeNamed(u, "a").Reason, nodeNamed(u, "b").Reason}, []string{"too hot", "later"})
	targets := harness.List[client.OffTarget](u, "off", "a", "--type", "peaceful")
	u.Equal(targets[0].EvictsInSeconds == nil, true)
	u.Start("muster", "undrain", "a").Expect(2, "node a cannot be undrained: it has been turned off")
	u.Start("muster", "undrain", "--all").Expect(0, "node a cannot be undrained", "undrained 1 node: b")
}

func TestAMistypedAttributeSelectsNoNodes(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--attr", "rack=7")
	u.Agent("b")
	const hint = `no node has the attribute rak; did you mean "rack"?`
	u.Contains(u.Start("muster", "nodes", "-c", "rak =!= 7").Expect(0, hint).Stdout(), "a ", "b ")
	u.Equal(u.Start("muster", "nodes", "-c", "rack =!= 7").Expect(0).Stderr(), "")
	u.Start("muster", "drain", "-c", "rak =!= 7").Expect(2, hint)
	u.Start("muster", "off", "-c", "rak =!= 7").Expect(2, hint)
	u.Muster("run", "true")
	u.Start("muster", "tasks", "1", "-c", "exit_cod =!= 0").Expect(0, `did you mean "exit_code"`)
	u.Equal(u.Start("muster", "tasks", "1", "-c", "gpu_busy =!= 1").Expect(0).Stderr(), "")

	// What a node has once had is no typing error, and neither is what muster gives only to some.
	u.Muster("off", "a", "--wait")
	u.Start("muster", "drain", "-c", "rack =!= 7 && ends is undefined").Expect(0, "draining 1 node: b")
}

func TestASetupThatExitsIsTheCauseOfItsPilotsEnd(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--min-pilots", "1", "--setup", "set -e; echo loading; (exit 3); true")
	u.Await("the failure", func() bool { return len(u.Pilots()) > 0 && u.Pilots()[0].State == "failed" })
	cause, lines, _ := strings.Cut(u.Pilots()[0].Reason, "\n")
	u.Equal(cause, "its --setup ended with status 3")
	u.Contains(lines, "loading")
}

func TestACutListOfWarningsSaysSo(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	for _, name := range strings.Split("abcdefghi", "") {
		u.Muster("pool", "add", name, "--on", "local", "--cpus", "1", "--min-pilots", "1")
	}
	u.Await("the pilots", func() bool { return len(u.Pilots()) == 9 })
	warnings := u.Start("muster", "off", "--all", "--dry-run").Expect(0, "there is more, which is left out").Stderr()
	u.Equal(strings.Count(warnings, "will refill"), 8)
}
