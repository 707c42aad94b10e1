package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

const checkTime = 10 * time.Minute

// check runs the user's test of the node, and says how it has failed, or returns "". No supervisor may be running.
func check(ctx context.Context, script string) string {
	if script == "" {
		return ""
	}
	// A file, since a process that the script leaves behind would keep a pipe open.
	log, err := memoryFile()
	if err != nil {
		return "its --check could not be run: " + err.Error()
	}
	defer func() { _ = log.Close() }()
	source, err := fileOf(script)
	if err != nil {
		return "its --check could not be run: " + err.Error()
	}
	defer func() { _ = source.Close() }()
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	command := exec.CommandContext(ctx, shell(), "-c", `eval "$(cat <&3)" 3<&-`)
	command.ExtraFiles = []*os.File{source}
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	if err = command.Run(); err == nil {
		return ""
	}
	how := err.Error()
	if ctx.Err() != nil {
		how = "it was stopped, or took over " + units.FormatTime(checkTime)
	}
	tail, _ := disk.Tail(fmt.Sprintf("/proc/self/fd/%d", log.Fd()), excerptBytes)
	return text.Valid(strings.Join(append([]string{fmt.Sprintf("its --check failed (%s)", how)}, text.LastLines(string(tail), 5)...), "\n"))
}
