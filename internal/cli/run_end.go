package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
)

// conclude turns the way that following ended into a summary and an exit code.
func (r *run) conclude(ctx context.Context, ending error) error {
	received, bySignal := errors.AsType[signalled](ending)
	_, unprintable := errors.AsType[outputError](ending)
	switch {
	case ending == nil:
		return r.exitCode(ctx)
	case errors.Is(ending, syscall.EPIPE):
		return errors.Join(cancelAndWait(ctx, r.site, r.target), signalled{syscall.SIGPIPE}.exit())
	case unprintable:
		return errors.Join(fmt.Errorf("cannot print the tasks' output, so job %s is cancelled: %w", r.target, ending), cancelAndWait(ctx, r.site, r.target))
	case bySignal && received.Signal == syscall.SIGINT:
		r.screen.note(message("cancelling job %s; press Ctrl-C again not to wait for its tasks", r.target))
		if err := cancelAndWait(ctx, r.site, r.target); err != nil {
			return err
		}
		return r.exitCode(ctx)
	case bySignal && !r.site.IsTemporary():
		r.screen.note(message("job %s goes on: follow it with `muster wait %s`", r.target, r.target))
		return received.exit()
	case bySignal:
		return r.suspend(ctx, received.exit())
	case errors.Is(ending, errStranded):
		return r.suspend(ctx, exitError{code: exitTasksFailed})
	}
	return r.site.Explain(ending)
}

// suspend ends a temporary server with work left to do.
func (r *run) suspend(ctx context.Context, exit error) error {
	before, err := r.site.Why(ctx, r.target)
	r.site.Stop()
	after, errAfter := r.site.Why(ctx, r.target)
	if err = errors.Join(err, errAfter); err != nil {
		return err
	}
	if after.Reasons = nil; before.Job.Running == 0 {
		after.Reasons = before.Reasons
	}
	r.screen.note("muster: " + describeExplanation(after, false))
	if r.job.Spec.Name != "" {
		r.screen.note(message("to continue, run the same command with --resume and --workspace %s", string(r.site.Dir)))
	} else {
		r.screen.note(message("to continue, run %s", r.site.Dir.Command("up --here")))
	}
	return exit
}

func (r *run) exitCode(ctx context.Context) error {
	explanation, err := r.site.Why(ctx, r.target)
	if err != nil {
		return err
	}
	task, succeeded := explanation.Task, explanation.Job.State == view.Succeeded
	if !r.lone() || !succeeded {
		// A lone process's standard error has just been printed.
		only := r.job.Spec.Groups[0].Template
		r.screen.note("muster: " + describeExplanation(explanation, !r.lone() || only.Stderr != nil || only.Gang != nil))
	}
	switch {
	case succeeded && len(r.failedOffspring) > 0:
		return exitError{exitTasksFailed, fmt.Errorf("%s, which a task has submitted, has failed", jobTitle(r.failedOffspring[0]))}
	case succeeded:
		return nil
	case r.lone() && task.State == view.Failed && task.ExitCode != nil && *task.ExitCode != 0:
		return exitError{code: *task.ExitCode}
	}
	return exitError{code: exitTasksFailed}
}

// cancelAndWait returns when the target's tasks have ended, unless another signal comes.
func cancelAndWait(background context.Context, s *session.Session, target string) error {
	ctx, stop := interruptible(s.Watching(background))
	defer stop()
	// Programs such as timeout send their signal twice, and the second must not keep the job from being cancelled.
	sending, sent := context.WithCancel(s.Watching(background))
	defer sent()
	context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, sent) })
	_, err := s.Cancel(sending, target)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if errors.Is(err, conn.ErrNoServer) {
		return fmt.Errorf("job %s is not cancelled: %w; then run `muster cancel %[1]s`", target, err)
	}
	if err == nil {
		_, err = s.Wait(ctx, target)
	}
	if received, ok := errors.AsType[signalled](err); ok {
		s.Abort()
		return received.exit()
	}
	return err
}
