//go:build lab

package lab

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// A workflowUser has the workflow managers and their workloads. Its commands get two nodes with two CPUs each, from an
// allocation or from a pool. Several of these work side by side.
type workflowUser struct {
	*harness.User
	hasPool bool
	// allocations counts those that the test itself has asked Slurm for.
	allocations int
}

// newWorkflowUser takes its Slurm from a user at the site.
func newWorkflowUser(t *testing.T, site *harness.User, hasPool bool) *workflowUser {
	// Nextflow and Snakemake do not quote their folder.
	u := newUser(t, "workflow-")
	u.Timeout = 100 * time.Second
	inherited := strings.Split(site.Run("printenv", "SLURM_CONF", "PATH"), "\n")
	path := strings.Join([]string{softwareDir("workflows/bin"), softwareDir("nextflow/bin"), inherited[1]}, ":")
	u.Env = append(u.Env, "SLURM_CONF="+inherited[0], "PATH="+path, "PYTHONPATH="+u.Home)
	u.Check(os.CopyFS(u.Home, os.DirFS("../workloads/workflows")))
	if hasPool {
		u.Muster("up")
		u.Muster("pool", "add", "main", "--on", "slurm", "--nodes", "2", "--cpus", "2", "--mem", "1500M", "--time", "30m",
			"--max-pilots", "1")
	}
	return &workflowUser{User: u, hasPool: hasPool}
}

// start leaves the command's process id in the file "pid".
func (u *workflowUser) start(words ...string) *harness.Command {
	// Tests that run in the background inherit an ignored SIGINT.
	words = append([]string{"env", "--default-signal=INT", "sh", "-c", `echo $$ >pid; exec "$@"`, "sh"}, words...)
	if !u.hasPool {
		u.allocations++
		words = append([]string{"salloc", "--job-name=allocation", "-N2", "-c2", "--mem=1500", "--time=30"}, words...)
	}
	c := u.Start(words...)
	u.T.Cleanup(func() {
		if u.T.Failed() {
			u.T.Logf("%q wrote:\n%s\n%s", words, c.Stdout(), c.Stderr())
		}
	})
	return c
}

func (u *workflowUser) asSlurm(words ...string) *harness.Command {
	return u.start(append([]string{"muster", "as-slurm", "--"}, words...)...)
}

// expect is Command.Expect for tools that complain on either stream.
func (u *workflowUser) expect(c *harness.Command, code int, messages ...string) {
	u.T.Helper()
	u.Equal(c.Wait(), code)
	u.Contains(c.Stdout()+c.Stderr(), messages...)
}

func (u *workflowUser) awaitStalls(c *harness.Command, steps int) {
	u.T.Helper()
	u.Await("the steps to stall", func() bool { return c.Exited() || len(u.Read("stalled")) >= steps })
	if c.Exited() {
		u.T.Fatal("it has ended too soon")
	}
}

// interrupt presses Ctrl-C once so many steps have stalled, and waits for the command's end.
func (u *workflowUser) interrupt(c *harness.Command, steps int) {
	u.T.Helper()
	u.awaitStalls(c, steps)
	u.Run("kill", "-INT", strings.TrimSpace(u.Read("pid")))
	c.Wait()
}

var toolProcess = regexp.MustCompile(`sleep 999|python|java|slurm_script`)

// expectEnds checks that nothing of the tool's is left, even while a pilot lasts, and how all tasks have ended.
func (u *workflowUser) expectEnds(succeeded, failed, cancelled int64) {
	u.T.Helper()
	u.Await("the jobs' processes to end", func() bool {
		for _, words := range u.Processes() {
			if toolProcess.MatchString(words) {
				return false
			}
		}
		return true
	})
	// A tool that reads a job's own files may know of its end before the server has heard of its start.
	u.Await("muster to know", func() bool {
		tasks := u.Status().Tasks
		return tasks.Waiting+tasks.Running == 0
	})
	want := client.Counts{Succeeded: succeeded, Failed: failed, Cancelled: cancelled}
	want.Tasks = succeeded + failed + cancelled
	if got := u.Status().Tasks; got != want {
		u.T.Fatalf("the tasks are %+v, not %+v:\n%s", got, want, u.Muster("jobs"))
	}
}

// reasons has those of all tasks.
func (u *workflowUser) reasons() (all string) {
	for _, task := range u.allTasks() {
		all += task.Reason + "\n"
	}
	return all
}

func (u *workflowUser) allTasks() (tasks []client.Task) {
	for _, job := range harness.Numbers(1, u.Status().Jobs) {
		tasks = append(tasks, u.Tasks(job)...)
	}
	return tasks
}

// checkWhereAllRan checks that the work was on the nodes, and that Slurm has seen only allocations and pilots.
func (u *workflowUser) checkWhereAllRan() {
	for _, task := range u.allTasks() {
		u.Equal(task.Attempts == 0 || slices.Contains(allNodes, task.Node), true)
	}
	u.Await("Slurm's accounts", func() bool { return len(u.slurmsJobs()) >= max(1, u.allocations) })
	for _, name := range u.slurmsJobs() {
		if name != "allocation" && !strings.HasPrefix(name, "muster") {
			u.T.Errorf("Slurm has seen the job %q", name)
		}
	}
}

// slurmsJobs names those that were submitted from this user's home.
func (u *workflowUser) slurmsJobs() (names []string) {
	listed := u.Run("sacct", "-X", "--noheader", "--parsable2", "--starttime=now-1hour", "--format=JobName,WorkDir")
	for _, line := range harness.SortedLines(listed) {
		if name, folder, _ := strings.Cut(line, "|"); strings.HasPrefix(folder+"/", u.Home+"/") {
			names = append(names, name)
		}
	}
	return names
}
