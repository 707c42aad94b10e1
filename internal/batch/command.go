package batch

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/text"
)

// Run runs one of a batch system's commands, and returns its output. An error holds the command's own message.
func Run(ctx context.Context, env []string, input string, words ...string) (string, error) {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	var stdout, stderr bytes.Buffer
	command.Env, command.Stdin, command.Stdout, command.Stderr = env, strings.NewReader(input), &stdout, &stderr
	// Sites wrap these commands in scripts, so a time-out must end the whole group.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	err := command.Run()
	switch message := strings.Join(text.LastLines(stdout.String()+"\n"+stderr.String(), 10), "\n"); {
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s did not answer in time", words[0])
	case message != "":
		return "", fmt.Errorf("%s failed: %s", words[0], text.Shorten(message, 2000))
	}
	return "", fmt.Errorf("%s failed: %w", words[0], err)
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
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Env, command.Stdout, command.Stderr = "/", env, file, file
	if stdin != nil {
		command.Stdin = stdin
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command, command.Start()
}
