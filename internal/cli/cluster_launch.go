package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A launching follows one cluster from its submission until it is ready, or until it ends.
type launching struct {
	*app
	name    string
	request cluster.Request
	// detach leaves the cluster running once it is ready. verbose prints the framework's logs.
	here, detach, verbose bool
	// ready, if set, is called once.
	ready func(context.Context, view.Cluster) error

	site     *session.Session
	screen   *screen
	target   string
	wasReady bool
}

var errDetached = errors.New("detached")

func (l *launching) job() (*pb.JobSpec, error) {
	job := &pb.JobSpec{Name: l.name}
	if err := l.request.Fill(job); err != nil {
		return nil, err
	}
	return job, origin.Complete(job)
}

func (l *launching) execute(background context.Context, choose func(context.Context) (*session.Session, error)) (err error) {
	job, err := l.job()
	if err != nil {
		return usage(err)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := interruptible(background)
	defer stop()
	if l.site, err = choose(ctx); err != nil {
		if cause, ok := errors.AsType[signalled](err); ok {
			return cause.exit()
		}
		return err
	}
	defer l.site.Close()
	l.screen = newScreen(l.app)
	submission, err := l.site.Submit(l.site.Watching(background), &pb.SubmitRequest{Spec: job, MustFit: true})
	if err != nil {
		return l.site.Explain(err)
	}
	l.target = fmt.Sprint(submission.Job.ID)
	l.site.NoteJob()
	err = l.follow(l.site.Watching(ctx))
	switch l.screen.progress(""); {
	case errors.Is(err, errDetached):
		return nil
	case err == nil:
		return l.exitCode(background)
	}
	return l.abandon(background, err)
}

func (l *launching) follow(ctx context.Context) error {
	output := &printer{label: func(from source) string {
		if from.member == spec.DriverRole {
			return ""
		}
		return bracketed(from.name)
	}}
	output.writeTo(l.screen)
	output.route = func(piece view.Output, usual *stream) *stream {
		switch {
		case piece.Member == spec.DriverRole:
			return usual
		case l.verbose:
			return &output.streams[1]
		}
		return nil
	}
	// A driver's prompts and progress bars are not to wait for the ends of their lines.
	output.alone = !l.verbose
	for update, err := range l.site.Watch(ctx, l.target, conn.WatchOptions{Output: !l.detach}) {
		if err == nil && !l.wasReady {
			err = l.checkReady(ctx)
		}
		if err == nil {
			err = output.print(update.Output)
		}
		if err != nil {
			return err
		}
		if l.screen.warn(update.Warnings); update.Stranded && l.site.IsTemporary() {
			return errStranded
		}
	}
	return output.finish()
}

func (l *launching) checkReady(ctx context.Context) error {
	c, err := l.site.Cluster(ctx, l.target)
	if err != nil {
		return err
	}
	if l.wasReady = c.Ready != nil; !l.wasReady {
		line := fmt.Sprintf("%s has %d of %s", c.Name, c.Workers, text.Count(c.Wanted, "worker"))
		if c.State == "waiting" {
			line = fmt.Sprintf("%s waits for nodes (`muster why %d` says for what)", c.Name, c.Job)
		}
		l.screen.progress(line)
		return nil
	}
	if !c.Over() {
		pages := pagesHint(l.site.Dir, c)
		l.screen.note(message("%s is ready at %s with %s; %s", c.Name, c.Address, text.Count(c.Workers, "worker"), pages))
	}
	if l.ready != nil {
		err = l.ready(ctx, c)
	}
	if err == nil && l.detach && !c.Over() {
		return errDetached
	}
	return err
}

// abandon stops the cluster, which nobody else would.
func (l *launching) abandon(background context.Context, cause error) error {
	if errors.Is(cause, session.ErrServerStopped) || errors.Is(cause, conn.ErrNoServer) {
		return l.site.Explain(cause)
	}
	received, bySignal := errors.AsType[signalled](cause)
	if bySignal {
		l.screen.note(message("stopping the cluster"))
	}
	err := cancelAndWait(background, l.site, l.target)
	switch {
	case err != nil:
		return err
	case errors.Is(cause, syscall.EPIPE):
		return signalled{syscall.SIGPIPE}.exit()
	case bySignal && received.Signal != syscall.SIGINT:
		return received.exit()
	case bySignal || errors.Is(cause, errStranded):
		return exitError{code: exitTasksFailed}
	}
	return l.site.Explain(cause)
}

func (l *launching) exitCode(ctx context.Context) error {
	c, err := l.site.Cluster(ctx, l.target)
	explanation, errWhy := l.site.Why(ctx, l.target+"."+spec.HeadRole)
	if err = errors.Join(err, errWhy); err != nil {
		return err
	}
	head, hasCommand := explanation.Task, len(l.request.Driver) > 0
	switch {
	case c.State == "ended" && l.wasReady && !l.detach && (head.State == view.Succeeded || !hasCommand):
		return nil
	// The command's standard error has just been printed.
	case head.FailedMember == spec.DriverRole && head.ExitCode != nil:
		l.say("%s", head.Reason)
		return exitError{code: *head.ExitCode}
	}
	var o outline
	o.add(0, "the cluster %s has %s: %s", c.Name, c.State, c.Reason)
	if c.State == "failed" {
		err = l.addLogs(ctx, &o, head.State == view.Failed)
	}
	l.screen.note("muster: " + o.String())
	return exitError{exitTasksFailed, err}
}

// addLogs shows the last lines of the tasks that explain a failure: the head's if it has failed, else those of
// workers that have, else everyone's.
func (l *launching) addLogs(ctx context.Context, o *outline, headFailed bool) error {
	const mostTasks, lastLines, keptBytes = 4, 8, 8 << 10
	var all, failed []view.Task
	for task, err := range l.site.Tasks(ctx, l.target) {
		if err != nil {
			return err
		}
		if task.Attempts > 0 {
			all = append(all, task)
		}
		if task.State == view.Failed && (task.Index == 0 || !headFailed) {
			failed = append(failed, task)
		}
	}
	if len(failed) > 0 {
		all = failed
	}
	for _, task := range all[:min(len(all), mostTasks)] {
		var tail []byte
		for pieces, err := range l.site.Logs(ctx, fmt.Sprintf("%s.%d", l.target, task.Index), conn.LogOptions{}) {
			if err != nil {
				return err
			}
			for _, piece := range pieces {
				if piece.Member == "" {
					tail = append(tail[max(0, len(tail)-keptBytes):], piece.Data...)
				}
			}
		}
		o.add(1, "%s on %s:", task.Name, task.Node)
		for _, line := range text.LastLines(withoutStackFrames(string(tail)), lastLines) {
			o.add(2, "| %s", text.Shorten(line, 300))
		}
	}
	return nil
}

var stackFrame = lazy.Regexp(`(?m)^\t(at |\.\.\. ).*$`)

// withoutStackFrames keeps a Java exception's message among the last lines.
func withoutStackFrames(log string) string { return stackFrame().ReplaceAllString(log, "") }
