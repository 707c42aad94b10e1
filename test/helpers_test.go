package test

// These helpers serve the tests of several files.

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/test/harness"
)

// withNodes starts a server, and agents of one CPU whose temporary folder is "tmp".
func withNodes(t *testing.T, names ...string) (*harness.User, []*harness.Command) {
	u := harness.New(t)
	u.Muster("up")
	u.Check(os.Mkdir(u.Path("tmp"), 0o700))
	var agents []*harness.Command
	for _, name := range names {
		agents = append(agents, u.With("TMPDIR="+u.Path("tmp")).Agent(name, "--cpus", "1"))
	}
	return u, agents
}

func killServer(u *harness.User) {
	pid := u.Status().PID
	if pid == 0 {
		u.T.Fatal("no server is up")
	}
	u.Check(syscall.Kill(pid, syscall.SIGKILL))
	u.Await("the server to die", func() bool { return !harness.Alive(pid) })
}

func serverFile(u *harness.User) workspace.Server {
	server, err := workspace.Dir(u.Workspace).Server()
	u.Check(err)
	return server
}

// countFiles counts the workspace's files and folders.
func countFiles(u *harness.User) (count int) {
	u.Check(filepath.WalkDir(u.Workspace, func(string, fs.DirEntry, error) error {
		count++
		return nil
	}))
	return count
}

func anyAlive(u *harness.User, pids []string) bool {
	return slices.ContainsFunc(pids, func(pid string) bool { return harness.Alive(u.Number(pid)) })
}

// childOf finds, for one, the process that runs the tasks under a `muster agent`, which is only its guardian.
func childOf(u *harness.User, parent int) (child int) {
	for pid := range u.Processes() {
		if parentOf(u, pid) == parent {
			child = pid
		}
	}
	return child
}

func parentOf(u *harness.User, pid int) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// After the name in parentheses come the state and the parent.
	afterName := string(stat[bytes.LastIndexByte(stat, ')')+1:])
	if fields := strings.Fields(afterName); len(fields) > 1 {
		return u.Number(fields[1])
	}
	return 0
}
