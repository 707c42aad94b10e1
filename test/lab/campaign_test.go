//go:build lab

package lab

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/test/harness"
)

const (
	gangRanks = 3

	// Each task leaves the same mark in a file and in its output. One that is stopped first exits with 0 all the same.
	// Each host has its own file, as appends from several can overwrite each other.
	trapScript = `trap 'echo >>trapped; exit 0' TERM; `
	markScript = `echo {job} {index} {attempt} ${RANK-0} >>marks.$HOSTNAME; echo {job} {index} {attempt} ${RANK-0}`

	// Two tasks leave room on their node for two trainers, which last through several faults.
	taskCPUs    = "0.9"
	trainerCPUs = "0.1"
	trainers    = 6
)

var memberLabel = regexp.MustCompile(`\[worker:\d\] `)

type campaign struct {
	*harness.User
	// tasks is how many there are at least. Of the faults, the first serverFaults are the server's alone, and must make
	// nothing run twice.
	tasks, faults, serverFaults int
	// local has a home on a local disk, for the gates. GlusterFS 10 can deadlock when a wait for a lock is interrupted.
	local *harness.User
	// diskFault is one of the server's.
	diskFault func()

	random     *rand.Rand
	serverHost string
	lease      string
	jobs       int
	// endTrainers lets the latest of them finish.
	endTrainers func()
}

// submit gives every other job one file for its tasks' output.
func (c *campaign) submit(script string, flags ...string) (job string) {
	c.jobs++
	if c.random.IntN(2) == 0 {
		flags = append(flags, "--stdout", "out/{job}")
	}
	words := slices.Concat([]string{"submit"}, flags, []string{"--shell", trapScript + script})
	return strings.TrimSpace(c.Muster(words...))
}

func (c *campaign) replaceTrainers() {
	c.endTrainers()
	gate := fmt.Sprint("gate", c.jobs)
	c.endTrainers = c.local.Gate(gate)
	script := text.ShellJoin("flock", "-s", c.local.Path(gate), "true") + " & wait; " + markScript
	c.submit(script, "--array", fmt.Sprint("1-", trainers), "--cpus", trainerCPUs)
}

// marks returns those of all hosts.
func (c *campaign) marks() (marks []string) {
	for _, host := range allNodes {
		marks = append(marks, c.Lines("marks."+host)...)
	}
	return marks
}

func (c *campaign) awaitAll() []client.Job {
	c.endTrainers()
	jobs := harness.List[client.Job](c.User, "jobs")
	for _, job := range jobs {
		c.Muster("wait", fmt.Sprint(job.ID))
	}
	return jobs
}

// shareSmallDisk mounts one small file system on the workspace, here and on all the lab's hosts.
func shareSmallDisk(u *harness.User) {
	u.Run("mkdir", "ws")
	u.Check(unix.Mount("small", u.Workspace, "tmpfs", 0, fmt.Sprintf("size=200m,mode=700,uid=%d", labUser)))
	u.T.Cleanup(func() { _ = unix.Unmount(u.Workspace, unix.MNT_DETACH) })
	for _, host := range allHosts {
		mountOn(u, host, u.Workspace, u.Workspace)
	}
}

var allHosts = append([]string{"head"}, allNodes...)

// labPID returns the id of a process that the lab's scripts have started.
func labPID(u *harness.User, name string) int {
	recorded, err := os.ReadFile(os.Getenv("LAB_DIR") + "/pids/" + name)
	u.Check(err)
	return u.Number(strings.Fields(string(recorded))[0])
}

// mountOn makes one of this machine's mounts appear on a host.
func mountOn(u *harness.User, host, mounted, path string) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", labPID(u, "host-"+host)))
	u.Check(err)
	defer func() { _ = namespace.Close() }()
	tree, err := unix.OpenTree(unix.AT_FDCWD, mounted, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	u.Check(err)
	defer func() { _ = unix.Close(tree) }()
	done := make(chan error)
	go func() { done <- mountInNamespace(namespace, tree, path) }()
	u.Check(<-done)
}

// mountInNamespace needs a goroutine of its own. Its thread stays in the namespace, and ends with the goroutine.
func mountInNamespace(namespace *os.File, tree int, path string) error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// pick returns one of the user's processes whose command line holds the words, or 0.
func (c *campaign) pick(words string) int {
	var found []int
	for pid, line := range c.Processes() {
		if strings.Contains(line, words) && !strings.HasPrefix(line, "srun") {
			found = append(found, pid)
		}
	}
	if len(found) == 0 {
		return 0
	}
	slices.Sort(found)
	return found[c.random.IntN(len(found))]
}

func (c *campaign) signal(words string, signal syscall.Signal) (pid int) {
	c.Await("a process with "+words, func() bool {
		pid = c.pick(words)
		return pid != 0 && syscall.Kill(pid, signal) == nil
	})
	return pid
}

func (c *campaign) up() {
	on(c.serverHost, c.User).Muster("up", "--lease", c.lease, "--poll", "1s")
}

func (c *campaign) anyNode() string { return allNodes[c.random.IntN(len(allNodes))] }

// letFaultLast sleeps for a random time. What the test checks does not depend on it.
func (c *campaign) letFaultLast(most time.Duration) {
	time.Sleep(time.Duration(c.random.Int64N(int64(most))))
}

func (c *campaign) killServer() {
	pid := c.signal("server-process", syscall.SIGKILL)
	c.Await("the server's end", func() bool { return !harness.Alive(pid) })
}

func (c *campaign) restartServer() {
	c.killServer()
	c.up()
}

// moveServer takes it from the login node to one of the others, or back.
func (c *campaign) moveServer() {
	c.killServer()
	node := c.anyNode()
	if c.serverHost == "head" {
		c.serverHost = node
	} else {
		c.serverHost = "head"
	}
	c.up()
}

// suspend stops a process for a while.
func (c *campaign) suspend(words string, most time.Duration) {
	pid := c.signal(words, syscall.SIGSTOP)
	c.letFaultLast(most)
	_ = syscall.Kill(pid, syscall.SIGCONT)
}

func (c *campaign) fillDisk() {
	filler, err := os.Create(c.Path("ws/filler"))
	for err == nil {
		_, err = filler.Write(make([]byte, 1<<20))
	}
	c.Await("word of the full disk", func() bool {
		status := c.Status()
		return status.Tasks.Waiting == 0 || strings.Contains(fmt.Sprint(status.Warnings), "no space left")
	})
	_ = filler.Close()
	c.Check(os.Remove(filler.Name()))
	c.Await("work to go on", func() bool {
		return !strings.Contains(fmt.Sprint(c.Status().Warnings), "cannot be written")
	})
}

// partition drops all that a node exchanges with the server's port, and leaves Slurm alone.
func (c *campaign) partition() {
	server, err := workspace.Dir(c.Workspace).Server()
	c.Check(err)
	_, port, err := net.SplitHostPort(server.Local)
	c.Check(err)
	root := asRoot(c.anyNode(), c.User)
	root.Run("/usr/sbin/nft", "add table inet cut; "+
		"add chain inet cut out { type filter hook output priority 0; }; "+
		"add rule inet cut out tcp dport "+port+" drop")
	defer root.Run("/usr/sbin/nft", "delete table inet cut")
	c.letFaultLast(5 * time.Second)
}

func (c *campaign) cancelPilot() {
	var jobs []string
	c.Await("a running pilot", func() bool {
		jobs = strings.Fields(c.Run("squeue", "--noheader", "--states=running", "--format=%i"))
		return len(jobs) > 0
	})
	c.Run("scancel", jobs[c.random.IntN(len(jobs))])
}

func TestACampaignLosesNothingThroughAHundredFaults(t *testing.T) {
	u := onHead(t)
	shareSmallDisk(u)
	c := &campaign{User: u, local: u, tasks: 100_000, faults: 105, serverFaults: 30}
	c.diskFault = c.fillDisk
	c.run()
}

func TestACampaignLosesNothingOnGlusterFS(t *testing.T) {
	u, local := withSharedHome(t)
	c := &campaign{User: u, local: local, tasks: 1200, faults: 24, serverFaults: 6}
	if *atFullSize {
		c.tasks, c.faults, c.serverFaults = 10_000, 105, 30
	}
	c.diskFault = func() {
		defer hang(c.User, []string{"brick", c.serverHost, c.anyNode()}[c.random.IntN(3)])()
		c.letFaultLast(5 * time.Second)
	}
	c.run()
}

func (c *campaign) run() {
	u := c.User
	u.T.Cleanup(func() { u.Try("muster", "down") })
	c.random = rand.New(rand.NewPCG(1, 2))
	c.serverHost = "head"
	c.lease = "10m"
	c.endTrainers = func() {}
	ofServer := []func(){
		c.restartServer,
		func() { c.suspend("server-process", time.Second) },
		c.diskFault,
	}
	faults := slices.Concat(ofServer, []func(){
		func() { c.signal("agent-process", syscall.SIGKILL) },
		func() { c.signal(" agent --ticket", syscall.SIGKILL) },
		func() { c.suspend("agent-process", 5*time.Second) },
		c.partition,
		c.cancelPilot,
	})
	c.up()
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--time", "1h",
		"--min-pilots", "3", "--max-pilots", "3")
	// Each fault has its own share of the tasks, so that none finds the work over.
	share := c.tasks/c.faults + 1
	for fault := range c.faults {
		if fault == c.serverFaults {
			c.awaitAll()
			isLaterAttempt := func(mark string) bool { return strings.Fields(mark)[2] != "1" }
			u.Equal(slices.ContainsFunc(c.marks(), isLaterAttempt), false)
			c.lease = "3s"
			c.restartServer()
		}
		if fault%len(faults) == 2 {
			c.replaceTrainers()
		}
		job := c.submit(markScript, "--array", fmt.Sprint("1-", share), "--cpus", taskCPUs)
		c.submit("sleep 0.1 & wait; "+markScript, "--ranks", fmt.Sprint(gangRanks), "--cpus", taskCPUs)
		u.Await("job "+job, func() bool {
			return slices.ContainsFunc(allNodes, func(host string) bool {
				return strings.Contains("\n"+u.Read("marks."+host), "\n"+job+" ")
			})
		})
		switch {
		case fault%20 == 10:
			c.moveServer()
		case fault < c.serverFaults:
			ofServer[fault%len(ofServer)]()
		default:
			faults[fault%len(faults)]()
		}
	}
	c.checkMarks()
	u.Muster("down")
}

// A markSet holds the marks in the file that no attempt has yet accounted for.
type markSet map[string]bool

// take removes a mark, and reports whether it was there.
func (s markSet) take(mark string) bool {
	found := s[mark]
	delete(s, mark)
	return found
}

// checkMarks checks that each task has run, and more than once only after an attempt whose node was lost, cut off or
// evicted.
func (c *campaign) checkMarks() {
	jobs := c.awaitAll()
	unexplained := markSet{}
	for _, mark := range c.marks() {
		if unexplained[mark] {
			c.T.Fatalf("the attempt %q has run twice", mark)
		}
		unexplained[mark] = true
	}
	var tasks, repeated, inFiles int
	for _, job := range jobs {
		ranks := 1
		// Only a gang is a job of one task.
		if job.Tasks == 1 {
			ranks = gangRanks
		}
		var finalMarks []string
		for _, task := range c.Tasks(fmt.Sprint(job.ID)) {
			tasks++
			for rank := range ranks {
				markOf := func(attempt int) string { return fmt.Sprint(job.ID, task.Index, attempt, rank) }
				final := markOf(task.Attempts)
				if !unexplained.take(final) {
					c.T.Fatalf("%q is reported, and has left no mark", final)
				}
				finalMarks = append(finalMarks, final)
				for i, earlier := range task.Earlier {
					if mayRunAgain(earlier.Reason) && unexplained.take(markOf(i+1)) {
						repeated++
					}
				}
			}
		}
		slices.Sort(finalMarks)
		output := c.Read(fmt.Sprint("out/", job.ID))
		if output == "" {
			output = memberLabel.ReplaceAllString(c.Muster("logs", fmt.Sprint(job.ID)), "")
		} else {
			inFiles++
		}
		c.Equal(harness.SortedLines(output), finalMarks)
	}
	c.Equal(unexplained, markSet{})
	trapped := len(c.Read("trapped"))
	c.Equal(len(jobs), c.jobs)
	c.Equal(tasks > c.tasks, true)
	c.Equal(inFiles > c.faults/2, true)
	c.Equal(trapped > 0, true)
	c.T.Logf("%d tasks, %d of whose processes ran again; %d exited with 0 on SIGTERM; %d jobs shared a file",
		tasks, repeated, trapped, inFiles)
}

func mayRunAgain(reason string) bool {
	return strings.HasPrefix(reason, "lost with") || strings.HasPrefix(reason, "evicted")
}
