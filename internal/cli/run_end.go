package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// conclude turns the way that following ended into a summary and an exit code.
func (r *run) conclude(ctx context.Context, ending error) error {
	received, bySignal := errors.AsType[signalled](ending)
	_, unprintable := errors.AsType[outputError](ending)
	switch {
	case ending == nil:
		return r.exitCode(ctx)
	case errors.Is(ending, syscall.EPIPE):
		return errors.Join(r.site.cancel(ctx, r.target), signalled{syscall.SIGPIPE}.exit())
	case unprintable:
		return errors.Join(fmt.Errorf("cannot print the tasks' output, so job %s is cancelled: %w", r.target, ending), r.site.cancel(ctx, r.target))
	case bySignal && received.Signal == syscall.SIGINT:
		r.screen.note(message("cancelling job %s; press Ctrl-C again not to wait for its tasks", r.target))
		if err := r.site.cancel(ctx, r.target); err != nil {
			return err
		}
		return r.exitCode(ctx)
	case bySignal && !r.site.temporary():
		r.screen.note(message("job %s goes on: follow it with `muster wait %s`", r.target, r.target))
		return received.exit()
	case bySignal:
		return r.suspend(ctx, received.exit())
	case errors.Is(ending, errStranded):
		return r.suspend(ctx, exitError{code: exitTasksFailed})
	}
	return r.site.explain(ending)
}

// suspend ends a temporary server with work left to do.
func (r *run) suspend(ctx context.Context, exit error) error {
	before, err := r.site.Why(ctx, r.target)
	r.site.stop()
	after, errAfter := r.site.Why(ctx, r.target)
	if err = errors.Join(err, errAfter); err != nil {
		return err
	}
	if after.Reasons = nil; before.Job.Running == 0 {
		after.Reasons = before.Reasons
	}
	r.screen.note("muster: " + describeExplanation(after, false))
	if r.job.Name != "" {
		r.screen.note(message("to continue, run the same command with --resume and --workspace %s", r.site.Workspace()))
	} else {
		r.screen.note(message("to continue, run %s", workspace.Dir(r.site.Workspace()).Command("up --here")))
	}
	return exit
}

func (r *run) exitCode(ctx context.Context) error {
	explanation, err := r.site.Why(ctx, r.target)
	if err != nil {
		return err
	}
	task, succeeded := explanation.Task, explanation.Job.State == client.Succeeded
	if !r.lone() || !succeeded {
		// A lone process's standard error has just been printed.
		only := r.job.Tasks[0]
		r.screen.note("muster: " + describeExplanation(explanation, !r.lone() || only.Stderr != "" || only.Gang != nil))
	}
	switch {
	case succeeded && len(r.failedOffspring) > 0:
		return exitError{exitTasksFailed, fmt.Errorf("%s, which a task has submitted, has failed", jobTitle(r.failedOffspring[0]))}
	case succeeded:
		return nil
	case r.lone() && task.State == client.Failed && task.ExitCode != nil && *task.ExitCode != 0:
		return exitError{code: *task.ExitCode}
	}
	return exitError{code: exitTasksFailed}
}
