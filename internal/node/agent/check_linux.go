package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

const checkTimeout = 10 * time.Minute

// checkNode runs the user's --check, until that ends or the agent is asked to. No supervisor may be running.
func (a *agent) checkNode(ctx context.Context) {
	script := a.config.NodeSettings.Check
	if script == "" {
		return
	}
	ctx, stop := signal.NotifyContext(ctx, unix.SIGTERM, unix.SIGINT)
	defer stop()
	a.checkFailure = runCheck(ctx, script)
	if a.checkFailure != "" {
		a.log.Warn(a.checkFailure)
	}
}

// runCheck says how the script has failed, or returns "".
func runCheck(ctx context.Context, script string) string {
	// The output goes to a file, since a process that the script leaves behind would keep a pipe open.
	output, err := memoryFile()
	if err != nil {
		return "its --check could not be run: " + err.Error()
	}
	defer func() { _ = output.Close() }()
	source, err := fileOf(script)
	if err != nil {
		return "its --check could not be run: " + err.Error()
	}
	defer func() { _ = source.Close() }()

	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, setupShell(), "-c", `eval "$(cat <&3)" 3<&-`)
	command.ExtraFiles = []*os.File{source}
	command.Stdout = output
	command.Stderr = output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	err = command.Run()
	if err == nil {
		return ""
	}

	how := err.Error()
	if ctx.Err() != nil {
		how = "it was stopped, or took over " + units.FormatTime(checkTimeout)
	}
	tail, _ := disk.Tail(fmt.Sprintf("/proc/self/fd/%d", output.Fd()), excerptBytes)
	lines := []string{fmt.Sprintf("its --check failed (%s)", how)}
	lines = append(lines, text.LastLines(string(tail), 5)...)
	return text.Valid(strings.Join(lines, "\n"))
}
