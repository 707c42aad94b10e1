package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/history/replay"
)

// A replayRun is a replay that really runs its tasks.
type replayRun struct {
	*replayer
	bookmark *replay.Bookmark
	session  *session.Session
	screen   *screen
	// ownsServer is set if it has started a lasting server, for its pools.
	ownsServer bool
}

func (r *replayer) run(ctx context.Context) error {
	if gone := replay.Missing(r.plan.Folders()); len(gone) > 0 {
		folder := gone[0]
		return usagef("%s ran in %s, which is not here: name another folder with --map %s",
			folder.For, folder.Name, text.ShellJoin(folder.Name+"=DIR"))
	}
	if len(r.plan.Batches) == 0 {
		r.say("there is nothing to replay")
		if r.asJSON {
			return printJSON(r.stdout, replay.Summary{})
		}
		return nil
	}
	if missing := r.missing(); len(missing) > 0 {
		r.say("warning: %s", describeMissing(missing))
	}
	run := &replayRun{replayer: r, screen: newScreen(r.app)}
	return run.execute(ctx)
}

func (r *replayRun) execute(background context.Context) error {
	surviveBrokenPipe()
	ctx, stop := interruptible(background)
	defer stop()
	if err := r.findBookmark(); err != nil {
		return err
	}
	if err := r.openSession(ctx); err != nil {
		return exitIfSignalled(err)
	}
	defer r.session.Close()
	errRun := r.runBatches(ctx, background)
	errRelease := r.releasePools(background)
	return errors.Join(errRun, errRelease)
}

// runBatches runs until ctx ends. It then needs background, to leave the workspace in order.
func (r *replayRun) runBatches(ctx, background context.Context) error {
	if err := r.prepare(r.session.Watching(ctx)); err != nil {
		return exitIfSignalled(err)
	}
	run := &replay.Run{
		Plan: r.plan, Client: r.session.Client, Name: r.bookmark.Name, Temporary: r.session.IsTemporary(),
		Await: r.await, Ended: r.printOutcome,
	}
	summary, err := run.Go(r.session.Watching(ctx))
	r.screen.clearProgress()
	if err != nil {
		return r.suspend(background, run.Open(), err)
	}
	return r.conclude(summary)
}

// findBookmark looks for an interrupted replay with the same command, and takes its workspace.
func (r *replayRun) findBookmark() error {
	dir, _, err := r.workspace()
	if err != nil {
		return err
	}
	source, _ := filepath.Abs(r.dir)
	command := fmt.Sprintf("%q %q %q %t %t", dir, source, r.pool, r.submitPilots, r.choice.Failed)
	bookmark, outdated := replay.FindBookmark(command, r.describeWork, r.restart)
	r.bookmark = bookmark
	if outdated != "" {
		r.say("warning: starting anew, as the record or --map has changed "+
			"since the replay in the workspace %s was interrupted", outdated)
	}
	if bookmark.Workspace != nil {
		r.workspaceFlag = string(bookmark.Workspace)
		r.say("taking up the replay that was interrupted, in the workspace %s; --restart starts anew", r.workspaceFlag)
	}
	return nil
}

func (r *replayRun) describeWork(out io.Writer) {
	r.plan.Describe(out)
	if r.radical != nil {
		r.radical.Describe(out)
	}
}

// saveBookmark also notes the jobs that an interruption is about to cancel.
func (r *replayRun) saveBookmark(cancelled []int) {
	r.bookmark.Workspace = []byte(string(r.session.Dir))
	r.bookmark.Cancelled = cancelled
	if err := r.bookmark.Save(); err != nil {
		r.say("warning: the replay cannot be taken up if it is interrupted: %v", err)
	}
}

// prepare does all that can refuse the replay.
func (r *replayRun) prepare(ctx context.Context) error {
	if r.submitPilots {
		if err := r.session.PutPools(ctx, r.pools); err != nil {
			return usage(err)
		}
	}
	if err := r.fit(ctx); err != nil {
		return err
	}
	if r.radical != nil {
		if err := r.prepareSandbox(); err != nil {
			return usage(err)
		}
	}
	for _, job := range r.bookmark.Cancelled {
		// One that waits for a job that has failed meanwhile stays as it is.
		_, err := r.session.Retry(ctx, conn.Retry{Target: fmt.Sprint(job)})
		if err != nil && !errors.Is(err, conn.ErrInvalid) {
			return err
		}
	}
	r.session.NoteJob()
	r.saveBookmark(nil)
	return nil
}

func (r *replayRun) prepareSandbox() error {
	sandbox := r.radical.Sandbox(r.bookmark.Name)
	if err := r.radical.Prepare(sandbox); err != nil {
		return err
	}
	for _, b := range r.plan.Batches {
		b.Spec.Directory = []byte(sandbox)
	}
	r.say("the tasks' sandboxes are in %s", sandbox)
	return nil
}

// await shows a job's progress until it has ended.
func (r *replayRun) await(ctx context.Context, job int) error {
	for update, err := range r.session.Watch(ctx, fmt.Sprint(job), conn.WatchOptions{Estimate: r.screen.showsProgress}) {
		if err != nil {
			return err
		}
		r.screen.warn(update.Warnings)
		if r.session.CannotFinish(update) {
			return errStranded
		}
		r.screen.progress(jobTitle(update.Job) + " " + progressLine(update))
	}
	return nil
}

func (r *replayRun) printOutcome(o *replay.Outcome) {
	heading := fmt.Sprintf("%s: %s in %s", o.Title(), describeCounts(o.Counts), units.FormatTime(o.Took()))
	if o.Job != o.Recorded.ID {
		heading += fmt.Sprintf(", as job %d of the workspace", o.Job)
	}
	r.print(r.screen, strings.Join(append([]string{heading}, o.Lines...), "\n  "))
	if o.Counts.Failed == 0 {
		return
	}
	if explanation, err := r.session.Why(context.Background(), fmt.Sprint(o.Job)); err == nil {
		r.screen.explain(explanation, true)
	}
}

// suspend leaves the workspace so that the same command can go on.
func (r *replayRun) suspend(ctx context.Context, unfinished []int, cause error) error {
	defer r.say("the replay has not finished; the same command takes it up, and --restart begins anew")
	if errors.Is(cause, errStranded) {
		return exitError{code: exitTasksFailed}
	}
	received, bySignal := errors.AsType[signalError](cause)
	if !bySignal {
		return r.session.Explain(cause)
	}
	isCtrlC := received.Signal == syscall.SIGINT
	switch {
	case r.session.IsTemporary() || r.ownsServer:
		// Its tasks wait again when the server stops.
	case isCtrlC || r.submitPilots:
		r.saveBookmark(unfinished)
		for _, job := range unfinished {
			if err := cancelAndWait(ctx, r.session, fmt.Sprint(job)); err != nil {
				return err
			}
		}
	default:
		r.say("the jobs that it has submitted go on")
	}
	if isCtrlC {
		return exitError{code: exitTasksFailed}
	}
	return received.exit()
}

// conclude prints the summary of a replay that has run to its end.
func (r *replayRun) conclude(summary replay.Summary) error {
	r.bookmark.Remove()
	summary.Workspace = string(r.session.Dir)
	var errFinish error
	if r.radical != nil {
		errFinish = r.radical.Finish(r.radical.Sandbox(r.bookmark.Name))
	}
	r.print(r.screen, summary.String())
	if r.asJSON {
		if err := printJSON(r.stdout, summary); err != nil {
			return err
		}
	}
	if errFinish != nil || summary.Succeeded < summary.Tasks {
		return exitError{exitTasksFailed, errFinish}
	}
	return nil
}
