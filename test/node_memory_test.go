package test

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// startLimitedNode starts an agent in a new cgroup of 512 MiB below the test's own, as a pod or a Slurm job would have.
// The test fails if the kernel kills anything there, which under Kubernetes would be everything.
func startLimitedNode(t *testing.T) *harness.User {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	own := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(groups)
	if own == nil {
		t.Skip("this needs version 1 of the memory cgroup")
	}
	group, err := os.MkdirTemp("/sys/fs/cgroup/memory"+string(own[1]), "test-")
	if err != nil {
		t.Skipf("this needs a writable memory cgroup: %v", err)
	}
	t.Cleanup(func() { _ = os.Remove(group) })
	u := harness.In(t, t.TempDir(), nil).With("MUSTER_NO_CGROUPS=1")
	u.Check(os.WriteFile(group+"/memory.limit_in_bytes", []byte("512M"), 0))
	u.Check(os.WriteFile(group+"/memory.swappiness", []byte("0"), 0))
	u.Muster("up")
	inGroup := u.With()
	inGroup.Prefix = []string{"/bin/sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, group}
	inGroup.Start("muster", "agent", "--cpus", "4")
	u.Await("the node", func() bool { return len(u.Nodes()) == 1 })
	t.Cleanup(func() {
		events, _ := os.ReadFile(group + "/memory.oom_control")
		u.Contains(string(events), "oom_kill 0")
	})
	return u
}

// holding is a script that takes so much memory, and keeps it until the gate opens.
func holding(mib int) string {
	return fmt.Sprintf("(head -c %dM /dev/zero; echo >>holding; flock -s gate true) | tail | wc -c", mib)
}

func TestTheTaskThatFillsItsNodeFailsAlone(t *testing.T) {
	u := startLimitedNode(t)
	open := u.Gate("gate")
	// This one stays the largest.
	u.Muster("submit", "--name", "booked", "--mem", "300", "--shell", holding(270))
	u.Muster("submit", "--name", "small", "--shell", holding(10))
	u.AwaitLines("holding", 2)
	// Its pace leaves the agent time to act even on an overloaded machine.
	const grow = "while head -c 2M /dev/zero; do sleep 0.02; done | tail"
	u.Start("muster", "run", "--shell", grow).Expect(137, "out of memory: limit 512 MiB for all the node's tasks, peak ")
	open()
	u.Muster("wait", "booked", "small")
}

func TestCachedFilesGetNoTaskKilled(t *testing.T) {
	u := startLimitedNode(t)
	if u.Run("stat", "--file-system", "--format=%T", ".") == "tmpfs\n" {
		t.Skip("the temporary folder is itself in memory")
	}
	open := u.Gate("gate")
	u.Muster("submit", "--name", "large", "--shell", holding(300))
	u.AwaitLines("holding", 1)
	// A file with holes fills the cache, and no disk.
	u.Muster("run", "python3", "-c", `import mmap
file = open("holes", "w+b")
file.truncate(1 << 30)
mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(b"x")`)
	open()
	u.Muster("wait", "large")
}
