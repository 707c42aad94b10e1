package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
)

// noTimeout differs from --timeout 0, which gives up at once.
const noTimeout = time.Duration(-1)

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "wait JOB[.INDEX]...",
		Short:   "Wait for jobs, and exit 1 unless all their tasks succeeded",
		Example: "  muster wait last --timeout 2h",
		Args:    needs("a job", 1, anyNumber),
	}
	timeout := noTimeout
	command.Flags().Var(into("TIME", &timeout, units.ParseTime), "timeout", "give up after this long, with exit code 124")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
		w := &waiter{client: c, screen: newScreen(a), began: time.Now(), timeout: timeout}
		return w.awaitAll(ctx, names)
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

func (w *waiter) awaitAll(ctx context.Context, names []string) error {
	targets, err := w.client.Resolve(ctx, names)
	if err != nil {
		return err
	}
	defer w.screen.clearProgress()
	anyFailed := false
	for _, target := range targets {
		state, err := w.await(ctx, target)
		if err != nil {
			return err
		}
		explanation, err := w.client.Why(ctx, target)
		if err != nil {
			return err
		}
		w.screen.explain(explanation, true)
		if state != view.Succeeded {
			anyFailed = true
		}
	}
	if anyFailed {
		return exitError{code: exitTasksFailed}
	}
	return nil
}

// await shows a target's progress, and returns the state in which it finishes.
func (w *waiter) await(ctx context.Context, target string) (state view.State, _ error) {
	var meter meter
	for update, err := range w.client.Watch(ctx, target, conn.WatchOptions{}) {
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
		w.screen.progress(meter.line(time.Now(), update.Job))
	}
	return state, nil
}
