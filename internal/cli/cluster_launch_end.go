package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// abort stops a cluster that can no longer be followed, as nobody else would.
func (l *clusterLaunch) abort(background context.Context, cause error) error {
	if errors.Is(cause, session.ErrServerStopped) || errors.Is(cause, conn.ErrNoServer) {
		return l.session.Explain(cause)
	}
	received, bySignal := errors.AsType[signalError](cause)
	if bySignal {
		l.screen.say("stopping the cluster")
	}
	if err := cancelAndWait(background, l.session, l.target); err != nil {
		return err
	}
	switch {
	case errors.Is(cause, syscall.EPIPE):
		return signalError{syscall.SIGPIPE}.exit()
	case bySignal && received.Signal != syscall.SIGINT:
		return received.exit()
	case bySignal || errors.Is(cause, errStranded):
		return exitError{code: exitTasksFailed}
	}
	return l.session.Explain(cause)
}

// exitCode says how a cluster has ended, unless that was as planned.
func (l *clusterLaunch) exitCode(ctx context.Context) error {
	c, err := l.session.Cluster(ctx, l.target)
	if err != nil {
		return err
	}
	explanation, err := l.session.Why(ctx, l.target+"."+spec.HeadRole)
	if err != nil {
		return err
	}
	head := explanation.Task
	hasServed := c.State == "ended" && l.wasReady && !l.detach
	driverIsFine := len(l.request.Driver) == 0 || head.State == view.Succeeded
	if hasServed && driverIsFine {
		return nil
	}
	if head.FailedMember == spec.DriverRole && head.ExitCode != nil {
		// The driver's standard error has just been printed, so the reason is enough.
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

// addLogs adds the last lines of the tasks that explain a failure.
func (l *clusterLaunch) addLogs(ctx context.Context, o *outline, headFailed bool) error {
	const mostTasks, mostLines = 4, 8
	tasks, err := l.tasksAtFault(ctx, headFailed)
	if err != nil {
		return err
	}
	for _, task := range tasks[:min(len(tasks), mostTasks)] {
		tail, err := l.logTail(ctx, task)
		if err != nil {
			return err
		}
		o.add(1, "%s on %s:", task.Name, task.Node)
		o.addLastLines(2, withoutStackFrames(tail), mostLines)
	}
	return nil
}

// tasksAtFault returns the head if it has failed, else the workers that have, else all tasks that have run.
func (l *clusterLaunch) tasksAtFault(ctx context.Context, headFailed bool) ([]view.Task, error) {
	var started, failed []view.Task
	for task, err := range l.session.Tasks(ctx, l.target) {
		if err != nil {
			return nil, err
		}
		if task.Attempts > 0 {
			started = append(started, task)
		}
		failedWithHead := headFailed && task.Index != 0
		if task.State == view.Failed && !failedWithHead {
			failed = append(failed, task)
		}
	}
	if len(failed) > 0 {
		return failed, nil
	}
	return started, nil
}

// logTail returns the end of what the framework has written in a task.
func (l *clusterLaunch) logTail(ctx context.Context, task view.Task) (string, error) {
	const keptBytes = 8 << 10
	var tail []byte
	for pieces, err := range l.session.Logs(ctx, fmt.Sprintf("%s.%d", l.target, task.Index), conn.LogOptions{}) {
		if err != nil {
			return "", err
		}
		for _, piece := range pieces {
			if piece.Member == "" {
				tail = append(tail[max(0, len(tail)-keptBytes):], piece.Data...)
			}
		}
	}
	return string(tail), nil
}

var stackFrame = lazy.Regexp(`(?m)^\t(at |\.\.\. ).*$`)

// withoutStackFrames keeps a Java exception's message among the last lines.
func withoutStackFrames(log string) string { return stackFrame().ReplaceAllString(log, "") }
