package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// User is someone with a home folder, which is also where commands run, and a workspace.
type User struct {
	T               *testing.T
	Home, Workspace string
	Env             []string
	// Prefix goes before every command, to run it on another host.
	Prefix []string
	// Timeout bounds every wait. It is long, because it is reached only when a test fails.
	Timeout time.Duration
}

// New returns a user on this machine, and makes the test parallel. The test fails if it leaves a process behind.
func New(t *testing.T) *User {
	t.Parallel()
	return In(t, t.TempDir(), nil)
}

// In returns a user with the given home.
func In(t *testing.T, home string, prefix []string) *User {
	u := &User{T: t, Home: home, Workspace: filepath.Join(home, "ws"), Prefix: prefix, Timeout: 90 * time.Second}
	u.Env = []string{
		"HOME=" + home, "MUSTER_WORKSPACE=" + u.Workspace, "MUSTER_LISTEN=127.0.0.1",
		"PATH=" + u.Path("bin") + ":" + filepath.Dir(Binary) + ":/usr/local/bin:/usr/bin:/bin",
	}
	if race := os.Getenv(raceVariable); race != "" {
		u.Env = append(u.Env, "GORACE=atexit_sleep_ms=0 log_path="+race)
	}
	t.Cleanup(u.cleanUp)
	return u
}

func (u *User) cleanUp() {
	u.Try("muster", "down")
	defer func() {
		for pid := range u.Processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}()
	if u.T.Failed() {
		u.T.Logf("server log:\n%s", u.Read("ws/server.log"))
	} else {
		u.AwaitNoProcesses()
	}
}

// With returns the same user with more variables.
func (u *User) With(variables ...string) *User {
	other := *u
	other.Env = slices.Concat(u.Env, variables)
	return &other
}

// Path is a file in the home folder.
func (u *User) Path(name string) string { return filepath.Join(u.Home, name) }

// Write makes an executable file in the home folder, in one step.
func (u *User) Write(name, content string) {
	u.T.Helper()
	u.Check(os.MkdirAll(filepath.Dir(u.Path(name)), 0o755))
	// A child forked by another test would hold the file open, and make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	u.Check(os.WriteFile(u.Path(name)+".new", []byte(content), 0o755))
	u.Check(os.Rename(u.Path(name)+".new", u.Path(name)))
}

// Read returns a file's contents, or "" if there is none.
func (u *User) Read(name string) string {
	data, _ := os.ReadFile(u.Path(name))
	return string(data)
}

// Lines returns a file's lines, sorted.
func (u *User) Lines(name string) []string { return SortedLines(u.Read(name)) }

// AwaitLines waits until a file has at least n lines, and returns them sorted.
func (u *User) AwaitLines(name string, n int) []string {
	u.T.Helper()
	u.Await(fmt.Sprintf("%d lines in %s", n, name), func() bool { return strings.Count(u.Read(name), "\n") >= n })
	return u.Lines(name)
}

// Gate makes `flock -s NAME true` block in tasks until open is called.
func (u *User) Gate(name string) (open func()) {
	u.T.Helper()
	file, err := os.Create(u.Path(name))
	u.Check(err)
	u.Check(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	open = sync.OnceFunc(func() {
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	})
	u.T.Cleanup(open)
	return open
}
