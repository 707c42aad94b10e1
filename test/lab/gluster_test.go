//go:build lab

package lab

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

var atFullSize = flag.Bool("full", false, "on GlusterFS, run all 105 faults, and let mounts hang for two minutes")

// newSharedFolder makes one on GlusterFS. Call it before onHead, so that it is removed last.
func newSharedFolder(t *testing.T) string {
	if os.Getenv("LAB_SHARED") == "" {
		t.Fatal("GlusterFS is not up: run `make test-lab`")
	}
	folder, err := os.MkdirTemp(os.Getenv("LAB_SHARED"), "test-")
	if err == nil {
		err = os.Chown(folder, labUser, labUser)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

// withSharedHome returns a user who has everything on GlusterFS, and the same with a local home.
func withSharedHome(t *testing.T) (u, local *harness.User) {
	home := newSharedFolder(t)
	u = onHead(t)
	local = u.With()
	u.Home = home
	u.Workspace = u.Path("ws")
	u.Env = append(u.Env, "HOME="+home, "MUSTER_WORKSPACE="+u.Workspace)
	return u, local
}

// withSharedWorkspace returns a user whose home is local, so that commands can start while the shared folder hangs.
func withSharedWorkspace(t *testing.T) (u *harness.User, shared string) {
	shared = newSharedFolder(t)
	u = onHead(t)
	u.Workspace = filepath.Join(shared, "ws")
	u.Env = append(u.Env, "MUSTER_WORKSPACE="+u.Workspace)
	return u, shared
}

// hang stops a host's GlusterFS client, or the "brick" that serves all.
func hang(u *harness.User, what string) (resume func()) {
	pid := labPID(u, "gluster-"+what)
	u.Check(syscall.Kill(pid, syscall.SIGSTOP))
	resume = sync.OnceFunc(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	u.T.Cleanup(resume)
	return resume
}

// leaseAndHang returns a lease, and a time that is a multiple of it.
func leaseAndHang() (lease string, hangTime time.Duration) {
	if *atFullSize {
		return "1m", 2 * time.Minute
	}
	return "3s", 9 * time.Second
}

// startAgent starts one on a node, with its log in the shared folder as a pilot has it.
func startAgent(u *harness.User, node, shared string) {
	on(node, u).Start("sh", "-c", `exec muster agent --cpus 16 2>>"$0"`, filepath.Join(shared, node+".log"))
	u.Await("node "+node, func() bool {
		return slices.ContainsFunc(u.Nodes(), func(n client.Node) bool { return n.Name == node && n.Connected })
	})
}

func submit(u *harness.User, words ...string) (job string) {
	u.T.Helper()
	return strings.TrimSpace(u.Muster(append([]string{"submit"}, words...)...))
}

// expectFirstAttemptsSucceed also checks that no node has been given up.
func expectFirstAttemptsSucceed(u *harness.User, jobs ...string) {
	u.T.Helper()
	for _, job := range jobs {
		u.Muster("wait", job)
		for _, task := range u.Tasks(job) {
			u.Equal(task.Attempts, 1)
		}
	}
	u.NotContains(u.Muster("nodes", "--all"), "silent")
}

func TestANodeWhoseMountHangsGoesOnWithItsOtherTasks(t *testing.T) {
	u, shared := withSharedWorkspace(t)
	lease, hangTime := leaseAndHang()
	u.Muster("up", "--lease", lease)
	startAgent(u, "node1", shared)
	u.Run("sh", "-c", `mkdir "$0/bin" "$0/folder" && cp /bin/echo "$0/bin/program"`, shared)

	// These run when the mount stops, and end while it hangs.
	open := u.Gate("gate")
	const waitAtGate = "echo before; echo >>waiting; flock -s gate true; "
	jobs := []string{
		submit(u, "--stdout", shared+"/open", "--shell", waitAtGate+"echo after"),
		submit(u, "--creates", shared+"/made", "--shell", "touch "+shared+"/made; "+waitAtGate),
		submit(u, "--grace", "1s", "--shell", waitAtGate+"echo left >"+shared+"/leftover &"),
	}
	sleeper := submit(u, "sleep", "1000")
	u.AwaitLines("waiting", len(jobs))
	resume := hang(u, "node1")
	ends := time.Now().Add(hangTime)
	open()

	jobs = append(jobs,
		submit(u, "--cwd", shared+"/folder", "true"),
		submit(u, shared+"/bin/program"),
		submit(u, "--env", "PATH="+shared+"/bin", "program"),
		submit(u, "--stdout", shared+"/new", "echo", "new"),
		submit(u, "--creates", shared+"/late", "touch", shared+"/late"),
	)
	unwanted := submit(u, "--cwd", shared+"/folder", "touch", u.Path("unwanted"))
	u.Await("its start", func() bool { return u.Tasks(unwanted)[0].State == client.Running })
	u.Muster("cancel", unwanted)

	// So much output makes the agent collect its garbage, for which all its threads must be able to stop.
	u.Equal(len(u.Muster("run", "--array", "1-50", "head", "-c", "1000000", "/dev/zero")), 50_000_000)
	u.Muster("cancel", sleeper)
	u.Await("the sleeper's end", func() bool {
		return !slices.Contains(slices.Collect(maps.Values(u.Processes())), "sleep 1000 ")
	})
	// The agent has to find its server again, and to log that, with no workspace to read.
	u.Run("kill", "-9", fmt.Sprint(u.Status().PID))
	u.Muster("up", "--lease", lease)
	u.Equal(u.Muster("run", "echo", "again"), "again\n")
	time.Sleep(time.Until(ends))
	for _, job := range jobs[2:] {
		u.Equal(u.Tasks(job)[0].State, client.Running)
	}

	resume()
	expectFirstAttemptsSucceed(u, jobs...)
	u.Equal(u.Run("cat", shared+"/open", shared+"/leftover", shared+"/new"), "before\nafter\nleft\nnew\n")
	u.AwaitRunning(0)
	u.Start("test", "-e", "unwanted").Expect(1)
}

func TestAPilotsAgentRunsFromALocalCopy(t *testing.T) {
	u, _ := withSharedWorkspace(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "10m")
	agent := strings.TrimSpace(u.Muster("run", "sh", "-c", "readlink /proc/$PPID/exe"))
	u.Contains(agent, "/tmp/muster-agent-")
	u.Muster("down")
	u.Await("the copy to go", func() bool {
		_, err := os.Stat(filepath.Dir(agent))
		return err != nil
	})
}

func TestWorkGoesOnAfterTheServersMountHasHung(t *testing.T) {
	for name, what := range map[string]string{"on its host": "head", "everywhere": "brick"} {
		t.Run(name, func(t *testing.T) {
			u, shared := withSharedWorkspace(t)
			lease, hangTime := leaseAndHang()
			u.Muster("up", "--lease", lease)
			startAgent(u, "node1", shared)
			startAgent(u, "node2", shared)
			open := u.Gate("gate")
			script := fmt.Sprintf("flock -s %q true; echo {index} >>%q; echo {index}", u.Path("gate"), u.Path("marks"))
			tasks := []string{"--array", "1-100", "--cpus", "2", "--cwd", shared, "--shell", script}
			job := submit(u, append([]string{"--stdout", shared + "/all"}, tasks...)...)
			u.AwaitRunning(16)
			waiter := on("node3", u).Start("muster", "wait", job)

			resume := hang(u, what)
			open()
			late := on("node3", u).Start("muster", "submit", "true")
			time.Sleep(hangTime)
			u.Equal(late.Exited(), false)
			resume()

			waiter.Expect(0)
			expectFirstAttemptsSucceed(u, job, strings.TrimSpace(late.Expect(0).Stdout()))
			u.Equal(u.Status().Jobs, 2)
			u.Equal(u.Lines("marks"), harness.Numbers(1, 100))
			u.Equal(harness.SortedLines(u.Run("cat", shared+"/all")), harness.Numbers(1, 100))
		})
	}
}

// A submitter submits one job after another on a host, each with a name of its own.
type submitter struct {
	*harness.User
	command *harness.Command
}

func startSubmitter(u *harness.User) *submitter {
	const script = `n=0
		until [ -e enough ]; do
			n=$((n+1))
			job=$(muster submit --name "n$n" --shell 'echo {job} >>marks') && echo "$job n$n" >>acknowledged
			sleep 0.1
		done; true`
	return &submitter{User: u, command: u.Start("sh", "-c", script)}
}

func (s *submitter) awaitMore() { s.AwaitLines("acknowledged", len(s.Lines("acknowledged"))+3) }

// expectNothingLost checks that each job which a server has acknowledged is known by that number, and runs once.
func (s *submitter) expectNothingLost(through *harness.User) {
	s.Write("enough", "")
	s.command.Expect(0)
	var known, numbers []string
	for _, job := range harness.List[client.Job](through, "jobs") {
		known = append(known, fmt.Sprint(job.ID, " ", job.Name))
		numbers = append(numbers, fmt.Sprint(job.ID))
	}
	for _, acknowledged := range s.Lines("acknowledged") {
		s.Contains("\n"+strings.Join(known, "\n")+"\n", "\n"+acknowledged+"\n")
	}
	through.Muster(append([]string{"wait"}, numbers...)...)
	slices.Sort(numbers)
	s.Equal(s.Lines("marks"), numbers)
}

func serverPID(u *harness.User) int {
	for pid, line := range u.Processes() {
		if strings.Contains(line, "server-process") {
			return pid
		}
	}
	u.T.Fatal("no server runs")
	return 0
}

func TestAnotherLoginNodeTakesOver(t *testing.T) {
	for name, strike := range map[string]func(u *harness.User, server int) (mend func()){
		"killed": func(u *harness.User, server int) func() {
			u.Check(syscall.Kill(server, syscall.SIGKILL))
			return func() {}
		},
		"stopped": func(u *harness.User, server int) func() {
			u.Check(syscall.Kill(server, syscall.SIGSTOP))
			return func() { _ = syscall.Kill(server, syscall.SIGCONT) }
		},
		"cut off": func(u *harness.User, _ int) func() {
			root := asRoot("node1", u)
			root.Run("/usr/sbin/nft", "add table inet cut; "+
				"add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname eth0 drop; "+
				"add chain inet cut out { type filter hook output priority 0; }; add rule inet cut out oifname eth0 drop")
			return func() { root.Run("/usr/sbin/nft", "delete table inet cut") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			u, shared := withSharedWorkspace(t)
			first, second := on("node1", u), on("node2", u)
			first.Muster("up", "--lease", "10s")
			old := serverPID(u)
			startAgent(u, "node3", shared)
			s := startSubmitter(first)
			s.awaitMore()

			mend := sync.OnceFunc(strike(u, old))
			t.Cleanup(mend)
			second.Start("muster", "up", "--lease", "10s").Expect(0, "the server is up", "on node2")
			mend()
			u.Await("the old server's end", func() bool { return !harness.Alive(old) })
			s.awaitMore()
			s.expectNothingLost(second)
			// The journal is whole, and says the same to a third host.
			jobs := second.Status().Jobs
			second.Muster("down")
			u.Equal(u.Status().Jobs, jobs)
		})
	}
}

func TestAnOldServerIsNotMisledByACachedClaim(t *testing.T) {
	u, _ := withSharedWorkspace(t)
	first := on("node1", u)
	first.Muster("up")
	old := serverPID(u)
	first.Muster("submit", "true")
	// That is what a new server does just before it reads the journal.
	u.Check(os.Remove(u.Workspace + "/journal/000001.claim"))
	late := first.Start("muster", "submit", "true")
	u.Await("the old server's end", func() bool { return !harness.Alive(old) })
	u.Equal(late.Stdout(), "")
	_ = syscall.Kill(-late.PID(), syscall.SIGKILL)
}

func TestAStepReadsWhatTheOneBeforeHasWrittenOnAnotherNode(t *testing.T) {
	u, _ := withSharedHome(t)
	u.Muster("up")
	startAgent(u, "node1", u.Home)
	startAgent(u, "node2", u.Home)
	u.Write("steps.toml", `
		[[task]]
		name = "look"
		array = "1-20"
		require = 'host == "node2"'
		shell = true
		command = "ls >/dev/null; test ! -e result{index}"
		[[task]]
		name = "write"
		array = "1-20"
		after-each = ["look"]
		require = 'host == "node1"'
		creates = ["result{index}"]
		stdout = "printed{index}"
		shell = true
		command = "seq 10000 | tee result{index}"
		[[task]]
		name = "read"
		array = "1-20"
		after-each = ["write"]
		require = 'host == "node2"'
		shell = true
		command = "ls | grep -qx result{index} && cat result{index} printed{index} | wc -l"
	`)
	u.Equal(u.Muster("run", "--file", "steps.toml"), strings.Repeat("20000\n", 20))
}

func TestAStepDoesNotReadWhatItsNodeHasCached(t *testing.T) {
	u, _ := withSharedHome(t)
	u.Muster("up")
	startAgent(u, "node1", u.Home)
	startAgent(u, "node2", u.Home)
	u.Write("steps.toml", `
		array = "1-10"
		[[task]]
		name = "look"
		require = 'host == "node2"'
		command = "echo old >state{index}; cat state{index} >/dev/null"
		[[task]]
		name = "rewrite"
		after-each = ["look"]
		require = 'host == "node1"'
		command = "echo newer >state{index}"
		[[task]]
		name = "read"
		after-each = ["rewrite"]
		require = 'host == "node2"'
		command = "cat state{index}"
	`)
	u.Equal(u.Muster("run", "--file", "steps.toml"), strings.Repeat("newer\n", 10))
}
