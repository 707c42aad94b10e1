package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A run follows one job from its submission to its exit code. `muster run` and `muster tfrun` are each one, and
// `muster retry` with no server has one whose request has no tasks.
type run struct {
	*app
	request *pb.SubmitRequest
	// pilots, if there are any, are submitted for this job alone.
	pilots                []*pb.PoolSpec
	keepOrder, live, here bool
	printer               printer

	session *session.Session
	screen  *screen
	began   time.Time
	// target is the job that is being followed: the run's own, or afterwards one of its child jobs.
	target string
	// announced is the latest attempt of a single task that the user knows of.
	announced int
	// failedChildren are the failed ones among the jobs that its tasks have submitted.
	failedChildren []view.Job
}

// errStranded ends the following of a job that no node can hold.
var errStranded = errors.New("stranded")

func (a *app) runCommand() *cobra.Command {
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
	}
	r := &run{app: a}
	var job jobFlags
	job.addTo(command)
	flags := command.Flags()
	label := flags.Bool("label", false, "start each line of output with its task, or its member of a gang")
	flags.BoolVar(&r.keepOrder, "keep-order", false,
		"print the tasks' output in index order, not in the order of their ends")
	flags.BoolVar(&r.live, "live", false, "print lines as they are written, also those of attempts that are repeated")
	flags.BoolVar(&r.here, "here", false, hereHelp)
	command.RunE = func(_ *cobra.Command, arguments []string) (err error) {
		r.request, err = job.submitRequest(arguments, a.stdin)
		if err != nil {
			return err
		}
		if r.live && r.keepOrder {
			return usagef("--live and --keep-order contradict each other: choose one")
		}
		if job.dryRun {
			return a.dryRun(command.Context(), r.request)
		}
		if *label {
			r.printer.label = labelByTask(r.isSingleTask())
		}
		return r.execute(command.Context())
	}
	return command
}

// isSingleTask is false of an array or a list, even if that has one item.
func (r *run) isSingleTask() bool {
	groups := r.request.Spec.Groups
	return len(groups) == 1 && len(groups[0].Array) == 0 && groups[0].Items == nil
}

// inSession calls work with a server and a screen. The first of its contexts ends on a signal.
func (r *run) inSession(background context.Context, work func(ctx, background context.Context) error) (err error) {
	surviveBrokenPipe()
	ctx, stop := interruptible(background)
	defer stop()
	r.screen = newScreen(r.app)
	r.began = time.Now()
	r.session, err = r.openSession(ctx)
	if err != nil {
		return exitIfSignalled(err)
	}
	defer r.session.Close()
	return work(ctx, background)
}

// execute takes the job from its submission to its exit code.
func (r *run) execute(background context.Context) error {
	return r.inSession(background, r.submitAndFollow)
}

func (r *run) submitAndFollow(ctx, background context.Context) error {
	r.request.MustFit = r.session.IsTemporary()
	// A signal must not leave it unknown whether there is a job to cancel.
	submission, err := r.session.Submit(r.session.Watching(background), r.request)
	if err != nil {
		return r.session.Explain(err)
	}
	r.target = fmt.Sprint(submission.Job.ID)
	r.session.NoteJob()
	r.sayIfResumed(submission)

	err = r.follow(r.session.Watching(ctx), conn.WatchOptions{Cursor: submission.Cursor, Earlier: true})
	return r.finish(ctx, background, err)
}

// finish takes what follow has returned.
func (r *run) finish(ctx, background context.Context, err error) error {
	if err == nil && r.session.IsTemporary() {
		err = r.awaitChildJobs(r.session.Watching(ctx))
	}
	r.screen.clearProgress()
	return r.conclude(background, err)
}

func (r *run) openSession(ctx context.Context) (*session.Session, error) {
	if r.pilots != nil {
		return r.opener(r.here).OpenWithPilots(ctx, r.pilots)
	}
	return r.opener(r.here).Open(ctx, session.NeedsOf(r.request))
}

// follow prints the job's output and progress until it has ended. The options say from where on.
func (r *run) follow(ctx context.Context, options conn.WatchOptions) error {
	// Of several tasks, each one's standard output is printed whole when it has ended, unless there is --live.
	onlyFinal := !r.isSingleTask() && !r.live
	r.printer.stdout.inOrder = r.isSingleTask() || onlyFinal
	r.printer.stderr.inOrder = r.isSingleTask()
	r.printer.writeTo(r.screen)
	options.Output, options.Final = !r.keepOrder, onlyFinal
	if r.keepOrder {
		return r.followInIndexOrder(ctx, options)
	}
	errWatch := r.watch(ctx, options)
	errPrint := r.printer.finish()
	return errors.Join(errWatch, errPrint)
}

// followInIndexOrder prints the logs while it watches the progress. If either fails, it stops the other.
func (r *run) followInIndexOrder(ctx context.Context, options conn.WatchOptions) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	printed := make(chan error, 1)
	go func() {
		err := r.printer.printLogs(r.session.Logs(ctx, r.target, conn.LogOptions{Wait: true}))
		printed <- err
		if err != nil {
			cancel(err)
		}
	}()
	err := r.watch(ctx, options)
	if err != nil {
		cancel(err)
	}
	return errors.Join(err, <-printed)
}

// watch shows the target's progress and warnings, and its output if the options ask for that.
func (r *run) watch(ctx context.Context, options conn.WatchOptions) error {
	options.Estimate = r.screen.showsProgress && !r.isSingleTask()
	for update, err := range r.session.Watch(ctx, r.target, options) {
		if err != nil {
			return err
		}
		if options.Output {
			if err := r.printOutput(update); err != nil {
				return err
			}
		}
		if r.session.CannotFinish(update) {
			return errStranded
		}
		r.screen.warn(update.Warnings)
		if r.isSingleTask() && update.State != view.Waiting {
			// A single task has the terminal to itself.
			r.screen.clearProgress()
		} else {
			r.screen.progress(progressLine(update))
		}
	}
	return nil
}

// printOutput also says when a single task starts over, since what it has printed cannot be taken back.
func (r *run) printOutput(update conn.Update) error {
	if !r.isSingleTask() {
		return r.printer.print(update.Output)
	}
	for _, piece := range update.Output {
		r.announceAttempt(piece.Attempt)
		if err := r.printer.print([]view.Output{piece}); err != nil {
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
		r.screen.say("attempt %d has started; `muster why %s` says how the one before ended", attempt, r.target)
	}
	r.announced = max(r.announced, attempt)
}

// awaitChildJobs keeps a temporary server up for the jobs that its tasks have submitted.
func (r *run) awaitChildJobs(ctx context.Context) error {
	children := &pb.JobFilter{SubmittedAfter: r.began.UnixNano()}
	for {
		next, err := r.session.NextToAwait(ctx, children)
		if err != nil {
			return err
		}
		if len(next) == 0 {
			break
		}
		if err := r.awaitChildJob(ctx, next[0]); err != nil {
			return err
		}
	}
	children.States = []pb.TaskState{pb.TaskState_TASK_STATE_FAILED}
	failed, err := r.session.JobsWhere(ctx, children, 0)
	r.failedChildren = slices.DeleteFunc(failed, func(job view.Job) bool { return fmt.Sprint(job.ID) == r.target })
	return err
}

// awaitChildJob leaves the child as the target if it returns an error, so that Ctrl-C cancels the job that is running.
func (r *run) awaitChildJob(ctx context.Context, child view.Job) error {
	r.screen.say("waiting for %s, which a task has submitted", jobTitle(child))
	own := r.target
	r.target = fmt.Sprint(child.ID)
	if err := r.watch(ctx, conn.WatchOptions{}); err != nil {
		return err
	}
	explanation, err := r.session.Why(ctx, r.target)
	if err != nil {
		return err
	}
	r.screen.explain(explanation, true)
	r.target = own
	return nil
}
