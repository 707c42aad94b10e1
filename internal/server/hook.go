package server

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	// hookTimeout is ample for a mail or a message. Longer work is a step of its own.
	hookTimeout = 5 * time.Minute
	// hookStopTimeout is how long a server that is stopping waits for hooks.
	hookStopTimeout = 30 * time.Second
)

// runHooks starts each job's --on-finish when it is due.
func (s *Server) runHooks() {
	for s.ctx.Err() == nil {
		s.Await(s.ctx, (*core.Core).HasHooks)
		var orders []core.HookOrder
		if err := s.change(s.ctx, func(c *core.Core) { orders = c.StartHooks() }); err != nil {
			// Their starts are not stored, and are decided again once work goes on.
			s.sleep(retryInterval)
			continue
		}
		for _, order := range orders {
			go func() {
				problem := s.runHook(order)
				s.notify(func(c *core.Core) { c.HookEnded(order.Job.Id, problem) })
			}()
		}
	}
}

// runHook returns "" for a success.
func (s *Server) runHook(order core.HookOrder) (problem string) {
	ctx, cancel := context.WithTimeout(s.ctx, hookTimeout)
	defer cancel()
	words := spec.InEitherShell(string(order.Spec.OnFinish))
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Dir = string(order.Spec.Directory)
	command.Env = append(text.Strings(order.Spec.Environment), s.hookVariables(view.JobOf(order.Job))...)
	// Ctrl-C in the terminal of a `muster run` ends the job, and must not end the message that says so.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	switch {
	case command.ProcessState != nil && command.ProcessState.Success():
		return ""
	case ctx.Err() != nil:
		return "it did not end within " + units.FormatTime(hookTimeout)
	}
	const mostBytes = 500
	last := strings.TrimSpace(string(output[max(0, len(output)-mostBytes):]))
	return text.Valid(strings.TrimSuffix(fmt.Sprintf("%v: %s", err, last), ": "))
}

func (s *Server) hookVariables(job view.Job) []string {
	return []string{
		workspace.Variable + "=" + string(s.Workspace),
		fmt.Sprint("MUSTER_JOB=", job.ID),
		"MUSTER_NAME=" + job.Name,
		"MUSTER_STATE=" + string(job.State),
		fmt.Sprint("MUSTER_TASKS=", job.Tasks),
		fmt.Sprint("MUSTER_SUCCEEDED=", job.Succeeded),
		fmt.Sprint("MUSTER_FAILED=", job.Failed),
		fmt.Sprint("MUSTER_CANCELLED=", job.Cancelled),
	}
}

func (s *Server) awaitHooks() {
	ctx, cancel := context.WithTimeout(s.ctx, hookStopTimeout)
	defer cancel()
	s.Await(ctx, (*core.Core).HooksAreDone)
}
