package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/history/replay"
)

// A performance is a replay that really runs.
type performance struct {
	*replaying
	bookmark *replay.Bookmark
	site     *session.Session
	screen   *screen
	// ownsServer is set if it has started a lasting server, for its pools.
	ownsServer bool
}

func (r *replaying) run(background context.Context) (err error) {
	if gone := replay.Missing(r.plan.Folders()); len(gone) > 0 {
		return usagef("%s ran in %s, which is not here: name another folder with --map %s", gone[0].For, gone[0].Name, text.ShellJoin(gone[0].Name+"=DIR"))
	}
	if len(r.plan.Batches) == 0 {
		if r.say("there is nothing to replay"); r.asJSON {
			return printJSON(r.stdout, replay.Summary{})
		}
		return nil
	}
	if missing := r.missing(); len(missing) > 0 {
		r.say("warning: missing on this host; --map OLD=NEW names another:\n%s", strings.Join(describeMissing(missing), "\n"))
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := interruptible(background)
	defer stop()
	p := &performance{replaying: r, screen: newScreen(r.app)}
	if err = p.findBookmark(); err == nil {
		err = p.chooseSite(ctx)
	}
	if p.site != nil {
		defer p.site.Close()
		defer func() { err = errors.Join(err, p.releasePools(background)) }()
	}
	if err == nil {
		err = p.prepare(p.site.Watching(ctx))
	}
	if received, ok := errors.AsType[signalled](err); ok {
		return received.exit()
	} else if err != nil {
		return err
	}
	run := &replay.Run{Plan: r.plan, Client: p.site.Client, Name: p.bookmark.Name, Temporary: p.site.IsTemporary(), Await: p.await, Ended: p.ended}
	summary, err := run.Go(p.site.Watching(ctx))
	if p.screen.progress(""); err != nil {
		return p.interrupted(background, run.Open(), err)
	}
	return p.conclude(summary)
}

func (p *performance) findBookmark() error {
	dir, _, err := p.workspace()
	source, _ := filepath.Abs(p.dir)
	var outdated string
	command := fmt.Sprintf("%q %q %q %t %t", dir, source, p.pool, p.submitPilots, p.choice.Failed)
	p.bookmark, outdated = replay.FindBookmark(command, func(out io.Writer) {
		if p.plan.Describe(out); p.session != nil {
			p.session.Describe(out)
		}
	}, p.restart)
	if outdated != "" {
		p.say("warning: starting anew, as the record or --map has changed since the replay in the workspace %s was interrupted", outdated)
	}
	if p.bookmark.Workspace != nil {
		p.workspaceFlag = string(p.bookmark.Workspace)
		p.say("taking up the replay that was interrupted, in the workspace %s; --restart starts anew", p.workspaceFlag)
	}
	return err
}

// prepare does all that can refuse the replay.
func (p *performance) prepare(ctx context.Context) error {
	if err := p.fit(ctx); err != nil {
		return err
	}
	if p.session != nil {
		sandbox := p.session.Sandbox(p.bookmark.Name)
		if err := p.session.Prepare(sandbox); err != nil {
			return usage(err)
		}
		for _, b := range p.plan.Batches {
			b.Spec.Directory = []byte(sandbox)
		}
		p.say("the tasks' sandboxes are in %s", sandbox)
	}
	for _, job := range p.bookmark.Cancelled {
		// One that waits for a job that has failed meanwhile stays as it is.
		if _, err := p.site.Retry(ctx, fmt.Sprint(job)); err != nil && !errors.Is(err, conn.ErrInvalid) {
			return err
		}
	}
	p.site.NoteJob()
	p.saveBookmark(nil)
	return nil
}

func (p *performance) saveBookmark(cancelled []int) {
	p.bookmark.Workspace, p.bookmark.Cancelled = []byte(string(p.site.Dir)), cancelled
	if err := p.bookmark.Save(); err != nil {
		p.say("warning: the replay cannot be taken up if it is interrupted: %v", err)
	}
}

func (p *performance) await(ctx context.Context, job int) error {
	var meter meter
	for update, err := range p.site.Watch(ctx, fmt.Sprint(job), conn.WatchOptions{}) {
		if err != nil {
			return err
		}
		if p.screen.warn(update.Warnings); update.Stranded && p.site.IsTemporary() {
			return errStranded
		}
		p.screen.progress(jobTitle(update.Job) + " " + meter.line(time.Now(), update.Job))
	}
	return nil
}

func (p *performance) ended(o *replay.Outcome) {
	heading := fmt.Sprintf("%s: %s in %s", o.Title(), describeCounts(o.Counts), units.FormatTime(o.Took()))
	if o.Job != o.Recorded.ID {
		heading += fmt.Sprintf(", as job %d of the workspace", o.Job)
	}
	p.print(p.screen, strings.Join(append([]string{heading}, o.Lines...), "\n  "))
	if o.Counts.Failed == 0 {
		return
	}
	if explanation, err := p.site.Why(context.Background(), fmt.Sprint(o.Job)); err == nil {
		p.screen.note("muster: " + describeExplanation(explanation, true))
	}
}

// interrupted leaves the workspace so that the same command can go on.
func (p *performance) interrupted(ctx context.Context, open []int, cause error) error {
	defer p.say("the replay has not finished; the same command takes it up, and --restart begins anew")
	received, bySignal := errors.AsType[signalled](cause)
	switch {
	case errors.Is(cause, errStranded):
		return exitError{code: exitTasksFailed}
	case !bySignal:
		return p.site.Explain(cause)
	case p.site.IsTemporary() || p.ownsServer:
		// Its tasks wait again when the server stops.
	case received.Signal == syscall.SIGINT || p.submitPilots:
		p.saveBookmark(open)
		for _, job := range open {
			if err := cancelAndWait(ctx, p.site, fmt.Sprint(job)); err != nil {
				return err
			}
		}
	default:
		p.say("the jobs that it has submitted go on")
	}
	if received.Signal == syscall.SIGINT {
		return exitError{code: exitTasksFailed}
	}
	return received.exit()
}

func (p *performance) conclude(summary replay.Summary) (err error) {
	p.bookmark.Remove()
	if summary.Workspace = string(p.site.Dir); p.session != nil {
		err = p.session.Finish(p.session.Sandbox(p.bookmark.Name))
	}
	if p.print(p.screen, summary.String()); p.asJSON {
		if err := printJSON(p.stdout, summary); err != nil {
			return err
		}
	}
	if err != nil || summary.Succeeded < summary.Tasks {
		return exitError{exitTasksFailed, err}
	}
	return nil
}
