package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

// noTimeout differs from --timeout 0, which gives up at once.
const noTimeout = time.Duration(-1)

// mostEarlierFailures is how many of the newest failed jobs are explained, though they had ended before the wait.
const mostEarlierFailures = 5

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "wait [JOB[.RANGES]...]",
		Short:   "Wait for jobs, or for all, and exit 1 unless all their tasks succeeded",
		Example: "  muster wait last --timeout 2h\n  muster wait",
		Args:    cobra.ArbitraryArgs,
	}
	timeout := noTimeout
	command.Flags().Var(into("TIME", &timeout, units.ParseTime), "timeout", "give up after this long, with exit code 124")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
		w := &waiter{client: c, screen: newScreen(a), began: time.Now(), timeout: timeout}
		defer w.screen.clearProgress()
		if len(names) == 0 {
			return w.awaitAll(ctx)
		}
		return w.awaitNamed(ctx, names)
	})
	return command
}

// A waiter is one `muster wait`. Its timeout is for all jobs together.
type waiter struct {
	client  *conn.Client
	screen  *screen
	began   time.Time
	timeout time.Duration
}

func (w *waiter) awaitNamed(ctx context.Context, names []string) error {
	targets, err := w.client.Resolve(ctx, names)
	if err != nil {
		return err
	}
	anyFailed := false
	for _, target := range targets {
		state, err := w.await(ctx, target)
		if err != nil {
			return err
		}
		if _, err := w.sumUp(ctx, target); err != nil {
			return err
		}
		if state != view.Succeeded {
			anyFailed = true
		}
	}
	if anyFailed {
		return exitError{code: exitTasksFailed}
	}
	return nil
}

// sumUp says how a target has ended, and returns its job.
func (w *waiter) sumUp(ctx context.Context, target string) (view.Job, error) {
	explanation, err := w.client.WhyEnded(ctx, target)
	if err == nil {
		w.screen.explain(explanation, true)
	}
	return explanation.Job, err
}

// awaitAll counts jobs that had ended before it like the others, so that its result does not depend on their speed.
func (w *waiter) awaitAll(ctx context.Context) error {
	isSummedUp := map[int]bool{}
	jobs, err := w.client.AwaitAll(ctx, func(job view.Job) (view.Job, error) {
		if _, err := w.await(ctx, strconv.Itoa(job.ID)); err != nil {
			return job, err
		}
		isSummedUp[job.ID] = true
		return w.sumUp(ctx, strconv.Itoa(job.ID))
	})
	if err != nil {
		return err
	}
	var counts view.Counts
	var unsuccessful []string
	for _, job := range slices.Backward(jobs) {
		switch job.State {
		case view.Succeeded:
			counts.Succeeded++
			continue
		case view.Failed:
			counts.Failed++
		default:
			counts.Cancelled++
		}
		unsuccessful = append(unsuccessful, strconv.Itoa(job.ID))
		if !isSummedUp[job.ID] && len(unsuccessful) <= mostEarlierFailures {
			// The verdict stands even if the job has just been forgotten.
			_, _ = w.sumUp(ctx, strconv.Itoa(job.ID))
		}
	}
	w.mentionServices(ctx)
	if len(jobs) == 0 {
		w.screen.say("there are no jobs to wait for")
		return nil
	}
	w.screen.say("%s: %s", text.Count(len(jobs), "job"), describeCounts(counts))
	if len(unsuccessful) == 0 {
		return nil
	}
	slices.Reverse(unsuccessful)
	cause := fmt.Errorf("not succeeded: job %s; a job counts until you retry or forget it",
		text.Shorten(strings.Join(unsuccessful, ", "), 200))
	return exitError{exitTasksFailed, cause}
}

func (w *waiter) mentionServices(ctx context.Context) {
	// It is only a remark, so a failure to list them does not fail the command.
	services, _ := w.client.Services(ctx)
	running := view.All(services, jobTitle)
	if len(running) > 0 {
		w.screen.say("not waiting for what stays up until it is stopped: %s", text.Shorten(strings.Join(running, ", "), 200))
	}
}

// await shows a target's progress, and returns the state in which it finishes.
func (w *waiter) await(ctx context.Context, target string) (state view.State, _ error) {
	for update, err := range w.client.Watch(ctx, target, conn.WatchOptions{Estimate: w.screen.showsProgress}) {
		if err != nil {
			return "", err
		}
		state = update.State
		hasTimedOut := w.timeout != noTimeout && time.Since(w.began) >= w.timeout
		if hasTimedOut && !state.Finished() {
			cause := fmt.Errorf("gave up after %s; %s: %s",
				units.FormatTime(w.timeout), jobTitle(update.Job), describeCounts(update.Job.Counts))
			return "", exitError{exitTimeout, cause}
		}
		w.screen.warn(update.Warnings)
		w.screen.progress(progressLine(update))
	}
	return state, nil
}
