// Package harness runs the real muster binary for tests.
package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Binary is the muster that Main has built.
var Binary string

// Main builds muster where any user can run it, and runs the tests.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "muster-binary-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		Binary = filepath.Join(dir, "muster")
		build := exec.Command("go", "build", "-o", Binary, "github.com/muster-hpc/muster/cmd/muster")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if os.Getenv("MUSTER_TEST_RACE") != "" {
			build.Args, build.Env = slices.Insert(build.Args, 2, "-race"), append(os.Environ(), "CGO_ENABLED=1")
		}
		if err = build.Run(); err == nil {
			err = os.Chmod(dir, 0o755)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build muster:", err)
		return 1
	}
	return m.Run()
}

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

// New returns a user on this machine. The test fails if it leaves a process behind.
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
	if race := os.Getenv("MUSTER_TEST_RACE"); race != "" {
		u.Env = append(u.Env, "GORACE=atexit_sleep_ms=0 log_path="+race)
	}
	t.Cleanup(func() {
		u.Try("muster", "down")
		defer func() {
			for pid := range u.Processes() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}()
		if t.Failed() {
			t.Logf("server log:\n%s", u.Read("ws/server.log"))
		} else {
			u.AwaitNoProcesses()
		}
	})
	return u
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

// SortedLines splits and sorts.
func SortedLines(s string) []string {
	return slices.Sorted(strings.FieldsFuncSeq(s, func(r rune) bool { return r == '\n' }))
}

// Check ends the test on an error.
func (u *User) Check(err error) {
	u.T.Helper()
	if err != nil {
		u.T.Fatal(err)
	}
}

// Await polls until the condition holds.
func (u *User) Await(what string, condition func() bool) {
	u.T.Helper()
	for began, pause := time.Now(), time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Since(began) > u.Timeout {
			u.T.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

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

// Processes returns the command lines of the live processes that stem from this user's commands, by id.
func (u *User) Processes() map[int]string {
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		environment, _ := os.ReadFile(path + "/environ")
		words, _ := os.ReadFile(path + "/cmdline")
		var pid int
		if bytes.Contains(environment, []byte(u.Home)) || bytes.Contains(words, []byte(u.Home)) {
			_, _ = fmt.Sscanf(path, "/proc/%d", &pid)
			found[pid] = strings.ReplaceAll(string(words), "\x00", " ")
		}
	}
	return found
}

// AwaitNoProcesses waits until nothing that the user started is left.
func (u *User) AwaitNoProcesses() {
	u.T.Helper()
	defer func() {
		if u.T.Failed() {
			u.T.Log("processes:", u.Processes())
		}
	}()
	u.Await("all processes to end", func() bool { return len(u.Processes()) == 0 })
}

// Alive reports whether a process exists and is no zombie.
func Alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

// List runs a muster command with --json.
func List[T any](u *User, arguments ...string) (list []T) {
	u.T.Helper()
	decoder := json.NewDecoder(strings.NewReader(u.Muster(append(arguments, "--json")...)))
	for {
		var item T
		if err := decoder.Decode(&item); err == io.EOF {
			return list
		} else if err != nil {
			u.T.Fatal(err)
		}
		list = append(list, item)
	}
}
