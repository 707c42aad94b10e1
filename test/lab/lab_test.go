//go:build lab

// Package lab tests muster on real batch systems, as an ordinary user. `make test-lab` starts them, as root.
package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

const labUser = 61000

// quickJava leaves out the optimising compiler, which in runs as short as these costs more than it saves.
const quickJava = "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

func TestMain(m *testing.M) {
	if os.Getenv("LAB_ON") == "" || os.Getenv("SLURM_CONF") == "" || os.Getenv("LAB_SOFTWARE") == "" {
		fmt.Fprintln(os.Stderr, "the lab is not up: run `make test-lab`")
		os.Exit(1)
	}
	os.Exit(harness.Main(m))
}

// onHead returns a user on the login node. Tests take turns, as each checks that the queue ends up empty.
func onHead(t *testing.T) *harness.User {
	u := newUser(t, "it's a test ")
	t.Cleanup(func() {
		if u.Try("muster", "down"); t.Failed() {
			u.Try("scancel", "--me")
		}
		awaitEmptyQueue(u)
	})
	return u
}

// newUser returns one on the login node, in a home whose name starts as given.
func newUser(t *testing.T, name string) *harness.User {
	home, err := os.MkdirTemp(filepath.Join(os.Getenv("LAB_DIR"), "home"), name)
	if err == nil {
		err = os.Chown(home, labUser, labUser)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	// The lab's hosts have no route out, so the server can listen as it does by default.
	u := harness.In(t, home, []string{os.Getenv("LAB_ON"), "head"})
	u.Env = append(u.Env, "MUSTER_LISTEN=", quickJava)
	return u
}

func on(host string, u *harness.User) *harness.User {
	other := u.With()
	other.Prefix = []string{u.Prefix[0], host}
	return other
}

func awaitEmptyQueue(u *harness.User) {
	u.Await("an empty queue", func() bool { return u.Run("squeue", "--noheader") == "" })
}

func nodesUsed(u *harness.User, job string) []string {
	var nodes []string
	for _, task := range u.Tasks(job) {
		nodes = append(nodes, task.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

var allNodes = []string{"node1", "node2", "node3"}

// asRoot returns the same user's commands run as root on a host.
func asRoot(host string, u *harness.User) *harness.User {
	root := u.With()
	root.Prefix = []string{u.Prefix[0], "-r", host}
	return root
}

// using returns the user with one of software.sh's folders first on PATH.
func using(software string, u *harness.User) *harness.User {
	path := strings.TrimSpace(u.Run("printenv", "PATH"))
	return u.With("PATH=" + softwareDir(software) + "/bin:" + path)
}

func softwareDir(name string) string { return filepath.Join(os.Getenv("LAB_SOFTWARE"), name) }

// bring copies workloads to the user's home.
func bring(u *harness.User, names ...string) {
	for _, name := range names {
		content, err := os.ReadFile("../workloads/" + name)
		u.Check(err)
		u.Write(name, string(content))
	}
}

// onThreeNodes returns a user whose server has all of the lab's nodes, with their two GPUs and, by a claim that
// lets work run side by side on a small machine, eight CPUs.
func onThreeNodes(t *testing.T) *harness.User {
	u := onHead(t)
	u.Muster("up")
	end := u.Gate("allocation")
	const join = "muster up --here --cpus 8 && flock -s allocation true"
	allocation := u.Start("salloc", "-N3", "--exclusive", "--mem=0", "--gres=gpu:2", "sh", "-c", join)
	t.Cleanup(func() {
		u.Try("muster", "down")
		end()
		allocation.Wait()
	})
	allocation.AwaitStderr("added 3 nodes")
	return u
}
