package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/proc"
)

// A run follows one job from its submission to its exit code.
type run struct {
	*app
	jobFlags
	label, keepOrder, here bool

	job    client.JobSpec
	site   *site
	screen *screen
	target string
}

func (a *app) runCommand() *cobra.Command {
	r := &run{app: a}
	command := &cobra.Command{
		Use:   "run [flags] [--] COMMAND...",
		Short: "Run a job, print its output and wait for it",
		Long: `Run a job, print its output and wait for it.

It runs on the workspace's server if one is up, else on every node of the allocation
that you are in, else on this machine. Ctrl-C cancels the job.`,
		Example: `  muster run --array 1-1000 -- echo task {index}
  find data -name '*.fits' | muster run --each - --mem 2G -- ./reduce {}
  muster run --workspace ws --name sweep --resume --each params.csv -- ./fit {alpha} {beta}`,
		RunE: func(command *cobra.Command, arguments []string) error { return r.run(command.Context(), arguments) },
	}
	r.add(command)
	command.Flags().BoolVar(&r.label, "label", false, "start each line of output with its task")
	command.Flags().BoolVar(&r.keepOrder, "keep-order", false, "print each task's final attempt, in index order")
	command.Flags().BoolVar(&r.here, "here", false, "use all of this machine, even if it may be a login node")
	return command
}

// signalled is the cause of a context that a signal has ended.
type signalled struct{ syscall.Signal }

func (s signalled) Error() string { return s.String() }

func (s signalled) exit() error { return exitError{code: 128 + int(s.Signal)} }

// interruptible returns a context that the next of the usual signals ends.
func interruptible(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	proc.NotifyEnd(signals)
	go func() {
		select {
		case received := <-signals:
			cancel(signalled{received.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

func (r *run) run(background context.Context, command []string) (err error) {
	if r.job, err = r.jobFlags.job(r.app, command); err != nil {
		return err
	}
	if r.dryRun {
		return r.printCommands(r.job)
	}
	// A closed pipe then fails the write, and the job is cancelled.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := interruptible(background)
	defer stop()
	r.screen = newScreen(r.app)
	if r.site, err = r.chooseSite(ctx, r.job, r.here); err != nil {
		if cause, ok := errors.AsType[signalled](err); ok {
			return cause.exit()
		}
		return err
	}
	defer r.site.close()
	r.job.MustFit = r.site.temporary()
	// A signal must not leave it unknown whether there is a job to cancel.
	submission, err := r.site.Submit(r.site.watching(background), r.job)
	if err != nil {
		return r.site.explain(err)
	}
	r.target = fmt.Sprint(submission.Job.ID)
	r.site.announce(r.app)
	r.noteResumed(submission)
	err = r.follow(r.site.watching(ctx), submission.Cursor)
	r.screen.progress("")
	return r.conclude(background, err)
}

func (r *run) lone() bool {
	return len(r.job.Tasks) == 1 && r.job.Tasks[0].Array == "" && r.job.Tasks[0].Each == nil
}

var errStranded = errors.New("stranded")

// outputError is a failure to print.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func (r *run) follow(ctx context.Context, cursor int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	printer := &printer{label: r.label, inOrder: r.lone()}
	for i, write := range []func([]byte) error{r.screen.writeResult, r.screen.writeError} {
		printer.streams[i].write = func(data []byte) error {
			if err := write(data); err != nil {
				return outputError{err}
			}
			return nil
		}
	}
	printed := make(chan error, 1)
	if r.keepOrder {
		go func() {
			err := printer.printLogs(r.site.Logs(ctx, r.target, client.LogOptions{Wait: true}))
			if printed <- err; err != nil {
				cancel(err)
			}
		}()
	}
	err := r.watch(ctx, client.WatchOptions{Output: !r.keepOrder, Cursor: cursor}, printer)
	if !r.keepOrder {
		return errors.Join(err, printer.finish())
	}
	if err != nil {
		cancel(err)
	}
	return errors.Join(err, <-printed)
}

func (r *run) watch(ctx context.Context, options client.WatchOptions, printer *printer) error {
	var meter meter
	for update, err := range r.site.Watch(ctx, r.target, options) {
		if err == nil && options.Output {
			err = printer.print(update.Output)
		}
		if err != nil {
			return err
		}
		if update.Stranded && r.site.temporary() {
			return errStranded
		}
		r.screen.warn(update.Warnings)
		// A lone task has the terminal to itself.
		if line := meter.line(time.Now(), update.Job); r.lone() && update.State != client.Waiting {
			r.screen.progress("")
		} else {
			r.screen.progress(line)
		}
	}
	return nil
}

// conclude turns the way that following ended into a summary and an exit code.
func (r *run) conclude(ctx context.Context, ending error) error {
	received, bySignal := errors.AsType[signalled](ending)
	_, unprintable := errors.AsType[outputError](ending)
	switch {
	case ending == nil:
		return r.exitCode(ctx)
	case errors.Is(ending, syscall.EPIPE):
		return errors.Join(r.cancel(ctx), signalled{syscall.SIGPIPE}.exit())
	case unprintable:
		return errors.Join(fmt.Errorf("cannot print the tasks' output, so job %s is cancelled: %w", r.target, ending), r.cancel(ctx))
	case bySignal && received.Signal == syscall.SIGINT:
		r.screen.note(message("cancelling job %s", r.target))
		if err := r.cancel(ctx); err != nil {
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

// cancel waits for the tasks to end, unless another signal comes.
func (r *run) cancel(background context.Context) error {
	ctx, stop := interruptible(r.site.watching(background))
	defer stop()
	_, err := r.site.Cancel(ctx, r.target)
	if err == nil {
		_, err = r.site.Wait(ctx, r.target)
	}
	if received, ok := errors.AsType[signalled](err); ok {
		r.site.cutOff()
		return received.exit()
	}
	return err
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
		r.screen.note(message("to continue, run `muster up --here --workspace %s`", r.site.Workspace()))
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
		// A lone task's standard error has just been printed.
		r.screen.note("muster: " + describeExplanation(explanation, !r.lone() || r.job.Tasks[0].Stderr != ""))
	}
	switch {
	case succeeded:
		return nil
	case r.lone() && task.State == client.Failed && task.ExitCode != nil && *task.ExitCode != 0:
		return exitError{code: *task.ExitCode}
	}
	return exitError{code: exitTasksFailed}
}
