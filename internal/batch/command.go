package batch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
)

// A Call is how to run one of a batch system's commands.
type Call struct {
	Env   []string
	Dir   string
	Input io.Reader
	// Variables is the option, if any, with which Submit's command takes a list of NAME or NAME=VALUE for the job.
	Variables string
}

// CommandError is a command that has exited with a failure. Its text holds the command's own message.
type CommandError struct {
	Program, Stdout, Stderr string
	Cause                   error
}

func (e *CommandError) Error() string {
	message := strings.Join(text.LastLines(e.Stdout+"\n"+e.Stderr, 10), "\n")
	return fmt.Sprintf("%s failed: %s", e.Program, cmp.Or(text.Shorten(message, 2000), e.Cause.Error()))
}

// FailedWith reports whether there is an error, and its message holds one of the phrases.
func FailedWith(err error, phrases ...string) bool {
	if err == nil {
		return false
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// Run returns the command's output, even if it fails.
func (c Call) Run(ctx context.Context, words ...string) (string, error) {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	var stdout, stderr bytes.Buffer
	command.Stdin = c.Input
	command.Stdout = &stdout
	command.Stderr = &stderr
	command.Dir = c.Dir
	command.Env = c.Env
	if c.Dir != "" {
		command.Env = append(slices.Clip(c.Env), "PWD="+c.Dir)
	}
	// Sites wrap these commands in scripts, so a time-out must end the whole group.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	err := command.Run()
	switch {
	// A daemon that the command has started, such as ssh's shared connection, may keep its output open.
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s did not answer in time", words[0])
	default:
		return stdout.String(), &CommandError{words[0], stdout.String(), stderr.String(), err}
	}
}

// Submit runs a command that prints a job's id, which is the first group of the pattern's last match.
func (c Call) Submit(ctx context.Context, id *regexp.Regexp, words ...string) (string, error) {
	if c.Variables != "" {
		var secrets []string
		words, secrets = secretsByName(words, c.Variables)
		c.Env = slices.Concat(c.Env, secrets)
	}
	out, err := c.Run(ctx, words...)
	if err != nil {
		return "", err
	}
	ids := id.FindAllStringSubmatch(out, -1)
	if ids == nil {
		return "", fmt.Errorf("%s printed no job id: %q", words[0], text.Shorten(out, 200))
	}
	return ids[len(ids)-1][1], nil
}

// Run is Call.Run for a text as input.
func Run(ctx context.Context, env []string, input string, words ...string) (string, error) {
	return Call{Env: env, Input: strings.NewReader(input)}.Run(ctx, words...)
}

// Without returns env less the variables whose names drop accepts.
func Without(env []string, drop func(name string) bool) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return drop(name)
	})
}

// HasPrefix reports whether name starts with one of the prefixes.
func HasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// Detach starts a command in a session of its own, with its output added to a log. stdin may be nil.
func Detach(words, env []string, stdin *os.File, log string) (*exec.Cmd, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	// A job of Flux's lasts while anything holds the socket that its task got for MPI.
	disk.HideInherited()
	command := exec.Command(words[0], words[1:]...)
	command.Dir = "/"
	command.Env = env
	command.Stdout = file
	command.Stderr = file
	if stdin != nil {
		command.Stdin = stdin
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command, command.Start()
}
