package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/muster-hpc/muster/internal/api/view"
)

// conclude prints a summary and chooses the exit code. cause is why following has ended, or nil if the job has.
func (r *run) conclude(ctx context.Context, cause error) error {
	if cause == nil {
		r.printer.receipt.handTo(r.session)
		return r.exitCode(ctx)
	}
	if errors.Is(cause, syscall.EPIPE) {
		errCancel := cancelAndWait(ctx, r.session, r.target)
		return errors.Join(errCancel, signalError{syscall.SIGPIPE}.exit())
	}
	if _, ok := errors.AsType[outputError](cause); ok {
		errCancel := cancelAndWait(ctx, r.session, r.target)
		errPrint := fmt.Errorf("cannot print the tasks' output, so job %s is cancelled: %w", r.target, cause)
		return errors.Join(errPrint, errCancel)
	}
	if received, ok := errors.AsType[signalError](cause); ok {
		return r.concludeAfterSignal(ctx, received)
	}
	if errors.Is(cause, errStranded) {
		return r.suspend(ctx, exitError{code: exitTasksFailed})
	}
	return r.session.Explain(cause)
}

// concludeAfterSignal cancels the job after Ctrl-C. Any other signal leaves it to be continued.
func (r *run) concludeAfterSignal(ctx context.Context, received signalError) error {
	if received.Signal == syscall.SIGINT {
		r.screen.say("cancelling job %s; press Ctrl-C again not to wait for its tasks", r.target)
		if err := cancelAndWait(ctx, r.session, r.target); err != nil {
			return err
		}
		return r.exitCode(ctx)
	}
	if r.session.IsTemporary() {
		return r.suspend(ctx, received.exit())
	}
	r.screen.say("job %s goes on: follow it with `muster wait %s`", r.target, r.target)
	return received.exit()
}

// suspend ends a temporary server with work left to do, says how to continue, and returns exit.
func (r *run) suspend(ctx context.Context, exit error) error {
	// Only a running server knows why tasks wait.
	before, err := r.session.Why(ctx, r.target)
	r.session.Stop()
	if err != nil {
		return err
	}
	after, err := r.session.Why(ctx, r.target)
	if err != nil {
		return err
	}
	after.Reasons = nil
	if before.Job.Running == 0 {
		after.Reasons = before.Reasons
	}
	r.screen.explain(after, false)
	if r.request.Spec.Name != "" {
		r.screen.say("to continue, run the same command with --resume and --workspace %s", string(r.session.Dir))
	} else {
		r.screen.say("to continue, run %s", r.session.Dir.Command("up --here"))
	}
	return exit
}

// exitCode sums up a job that has ended. A single task passes its own exit code on.
func (r *run) exitCode(ctx context.Context) error {
	explanation, err := r.session.WhyEnded(ctx, r.target)
	if err != nil {
		return err
	}
	succeeded := explanation.Job.State == view.Succeeded
	if !r.isSingleTask() || !succeeded || r.hasFailedHook(explanation) {
		r.screen.explain(explanation, !r.hasPrintedStderr())
	}
	switch {
	case succeeded && len(r.failedChildren) > 0:
		cause := fmt.Errorf("%s, which a task has submitted, has failed", jobTitle(r.failedChildren[0]))
		return exitError{exitTasksFailed, cause}
	case succeeded:
		return nil
	case r.isSingleTask() && hasFailedWithCode(explanation.Task):
		return exitError{code: *explanation.Task.ExitCode}
	}
	return exitError{code: exitTasksFailed}
}

// hasFailedHook is for a job that has succeeded, of which there is little else to say.
func (r *run) hasFailedHook(explanation view.Explanation) bool {
	return len(r.request.Spec.OnFinish) > 0 && len(explanation.Reasons) > 0
}

func (r *run) hasPrintedStderr() bool {
	if !r.isSingleTask() {
		return false
	}
	task := r.request.Spec.Groups[0].Template
	return task.Stderr == nil && task.Gang == nil
}

func hasFailedWithCode(task *view.Task) bool {
	return task.State == view.Failed && task.ExitCode != nil && *task.ExitCode != 0
}
