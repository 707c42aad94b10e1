package harness

import (
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Command is a process that a test has started, in a group of its own.
type Command struct {
	user           *User
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	exited         chan struct{}
}

type lockedBuffer struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.String()
}

// Start starts a command in the user's home. If it still runs at the end of the test it gets SIGTERM.
func (u *User) Start(words ...string) *Command {
	u.T.Helper()
	// env finds the program on the user's PATH, and keeps the process id.
	words = slices.Concat(u.Prefix, []string{"env"}, u.Env, words)
	c := &Command{user: u, cmd: exec.Command(words[0], words[1:]...), exited: make(chan struct{})}
	c.cmd.Dir = u.Home
	// Only a prefix, which may need it to reach its host, gets the test's own environment.
	if u.Prefix == nil {
		c.cmd.Env = []string{}
	}
	c.cmd.Stdout = &c.stdout
	c.cmd.Stderr = &c.stderr
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.cmd.WaitDelay = time.Second
	u.Check(c.cmd.Start())
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	u.T.Cleanup(func() {
		if !c.Exited() {
			_ = syscall.Kill(-c.PID(), syscall.SIGTERM)
		}
	})
	return c
}

// PID is the process id.
func (c *Command) PID() int { return c.cmd.Process.Pid }

// Signal signals the process alone.
func (c *Command) Signal(signal syscall.Signal) { c.user.Check(c.cmd.Process.Signal(signal)) }

// Stop sends SIGTERM to the whole group, and waits.
func (c *Command) Stop() {
	c.user.Check(syscall.Kill(-c.PID(), syscall.SIGTERM))
	c.Wait()
}

// Exited reports whether the process has ended.
func (c *Command) Exited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// Stdout is what it has written so far.
func (c *Command) Stdout() string { return c.stdout.String() }

// Stderr is what it has written so far.
func (c *Command) Stderr() string { return c.stderr.String() }

// AwaitStderr waits for a message.
func (c *Command) AwaitStderr(part string) {
	c.user.T.Helper()
	c.user.Await("the message "+part, func() bool { return c.Exited() || strings.Contains(c.Stderr(), part) })
	c.user.Contains(c.Stderr(), part)
}

// Wait returns the exit code, or -1 if a signal ended the process.
func (c *Command) Wait() int {
	c.user.T.Helper()
	select {
	case <-c.exited:
	case <-time.After(c.user.Timeout):
		c.user.T.Fatalf("%q does not end; it wrote:\n%s", c.cmd.Args, c.Stderr())
	}
	return c.cmd.ProcessState.ExitCode()
}

// Expect waits, and checks the exit code and parts of standard error.
func (c *Command) Expect(code int, messages ...string) *Command {
	c.user.T.Helper()
	if got := c.Wait(); got != code {
		c.user.T.Fatalf("%q exited with %d, not %d; it wrote:\n%s", c.cmd.Args, got, code, c.Stderr())
	}
	c.user.Contains(c.Stderr(), messages...)
	return c
}

// Try runs a command, and accepts any exit code.
func (u *User) Try(words ...string) *Command {
	u.T.Helper()
	c := u.Start(words...)
	c.Wait()
	return c
}

// Run runs a command that must succeed, and returns its output.
func (u *User) Run(words ...string) string {
	u.T.Helper()
	return u.Start(words...).Expect(0).Stdout()
}

// Muster is Run for muster.
func (u *User) Muster(arguments ...string) string {
	u.T.Helper()
	return u.Run(append([]string{"muster"}, arguments...)...)
}
