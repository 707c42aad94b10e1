package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// A run follows one job from its submission to its exit code.
type run struct {
	*app
	jobFlags
	label, keepOrder, live, here bool
	printer                      printer

	job *pb.SubmitRequest
	// pilots are rented for the job, if there are any.
	pilots []*pb.PoolSpec
	site   *session.Session
	screen *screen
	// target is the job that is being followed.
	target string
	// announced is the latest attempt of a lone task that the user knows of.
	announced int
	// failedOffspring are jobs that its tasks have submitted.
	failedOffspring []view.Job
	began           time.Time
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
  muster run --nodes 2 --ranks 8 --gpus 1 -- python train.py
  muster run --workspace ws --name sweep --resume --each params.csv -- ./fit {alpha} {beta}`,
		RunE: func(command *cobra.Command, arguments []string) error { return r.run(command.Context(), arguments) },
	}
	r.add(command)
	command.Flags().BoolVar(&r.label, "label", false, "start each line of output with its task, or its member of a gang")
	command.Flags().BoolVar(&r.keepOrder, "keep-order", false, "print the tasks' output in index order, not in the order of their ends")
	command.Flags().BoolVar(&r.live, "live", false, "print lines as they are written, also those of attempts that are repeated")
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

func (r *run) run(ctx context.Context, command []string) (err error) {
	if r.job, err = r.jobFlags.job(r.app, command); err != nil {
		return err
	}
	if r.live && r.keepOrder {
		return usagef("--live and --keep-order contradict each other: choose one")
	}
	if r.dryRun {
		return r.printCommands(r.job.Spec)
	}
	if r.label {
		r.printer.label = byTask(r.lone())
	}
	return r.execute(ctx)
}

// execute takes the job from its submission to its exit code.
func (r *run) execute(background context.Context) (err error) {
	// A closed pipe then fails the write, and the job is cancelled.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := interruptible(background)
	defer stop()
	r.screen, r.began = newScreen(r.app), time.Now()
	if r.pilots != nil {
		r.site, err = r.opener(r.here).OpenWithPilots(ctx, r.pilots)
	} else {
		r.site, err = r.opener(r.here).Open(ctx, session.NeedsOf(r.job))
	}
	if err != nil {
		if cause, ok := errors.AsType[signalled](err); ok {
			return cause.exit()
		}
		return err
	}
	defer r.site.Close()
	r.job.MustFit = r.site.IsTemporary()
	// A signal must not leave it unknown whether there is a job to cancel.
	submission, err := r.site.Submit(r.site.Watching(background), r.job)
	if err != nil {
		return r.site.Explain(err)
	}
	r.target = fmt.Sprint(submission.Job.ID)
	r.site.NoteJob()
	r.noteResumed(submission)
	err = r.follow(r.site.Watching(ctx), submission)
	if err == nil && r.site.IsTemporary() {
		err = r.awaitOffspring(r.site.Watching(ctx))
	}
	r.screen.progress("")
	return r.conclude(background, err)
}

func (r *run) lone() bool {
	entries := r.job.Spec.Groups
	return len(entries) == 1 && len(entries[0].Array) == 0 && entries[0].Items == nil
}

var errStranded = errors.New("stranded")

// outputError is a failure to print.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func (r *run) follow(ctx context.Context, submission conn.Submission) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	printer := &r.printer
	final := !r.lone() && !r.live
	printer.streams[0].inOrder, printer.streams[1].inOrder = r.lone() || final, r.lone()
	printer.writeTo(r.screen)
	printed := make(chan error, 1)
	if r.keepOrder {
		go func() {
			err := printer.printLogs(r.site.Logs(ctx, r.target, conn.LogOptions{Wait: true}))
			if printed <- err; err != nil {
				cancel(err)
			}
		}()
	}
	err := r.watch(ctx, conn.WatchOptions{Output: !r.keepOrder, Cursor: submission.Cursor, Earlier: true, Final: final}, printer)
	if !r.keepOrder {
		return errors.Join(err, printer.finish())
	}
	if err != nil {
		cancel(err)
	}
	return errors.Join(err, <-printed)
}

func (r *run) watch(ctx context.Context, options conn.WatchOptions, printer *printer) error {
	var meter meter
	for update, err := range r.site.Watch(ctx, r.target, options) {
		if err == nil && options.Output {
			err = r.print(update, printer)
		}
		if err != nil {
			return err
		}
		if update.Stranded && r.site.IsTemporary() {
			return errStranded
		}
		r.screen.warn(update.Warnings)
		// A lone task has the terminal to itself.
		if line := meter.line(time.Now(), update.Job); r.lone() && update.State != view.Waiting {
			r.screen.progress("")
		} else {
			r.screen.progress(line)
		}
	}
	return nil
}

// print says when a lone task starts over, since what it has printed cannot be taken back.
func (r *run) print(update conn.Update, printer *printer) error {
	if !r.lone() {
		return printer.print(update.Output)
	}
	for _, piece := range update.Output {
		r.announceAttempt(piece.Attempt)
		if err := printer.print([]view.Output{piece}); err != nil {
			return err
		}
	}
	if !update.More {
		r.announceAttempt(update.Attempts)
	}
	return nil
}

func (r *run) announceAttempt(attempt int) {
	if attempt > max(r.announced, 1) {
		r.screen.note(message("attempt %d has started; `muster why %s` says how the one before ended", attempt, r.target))
	}
	r.announced = max(r.announced, attempt)
}

// awaitOffspring keeps a temporary server up for the jobs that its tasks have submitted.
func (r *run) awaitOffspring(ctx context.Context) error {
	for {
		jobs, err := r.site.Jobs(ctx)
		jobs = slices.DeleteFunc(jobs, func(job view.Job) bool { return !job.Submitted.After(r.began) || fmt.Sprint(job.ID) == r.target })
		i := slices.IndexFunc(jobs, func(job view.Job) bool { return !job.State.Finished() })
		if err != nil || i < 0 {
			r.failedOffspring = slices.DeleteFunc(jobs, func(job view.Job) bool { return job.State != view.Failed })
			return err
		}
		r.screen.note(message("waiting for %s, which a task has submitted", jobTitle(jobs[i])))
		own := r.target
		r.target = fmt.Sprint(jobs[i].ID)
		if err := r.watch(ctx, conn.WatchOptions{}, nil); err != nil {
			return err
		}
		explanation, err := r.site.Why(ctx, r.target)
		if err != nil {
			return err
		}
		r.screen.note("muster: " + describeExplanation(explanation, true))
		r.target = own
	}
}
