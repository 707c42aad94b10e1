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

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "wait JOB[.INDEX]...", Short: "Wait for jobs, and exit 1 unless all their tasks succeeded",
		Example: "  muster wait last --timeout 2h", Args: needs("a job", 1, -1),
	}
	timeout := time.Duration(-1)
	command.Flags().Var(into("TIME", &timeout, units.ParseTime), "timeout", "give up after this long, with exit code 124")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
		began := time.Now()
		targets, err := resolve(ctx, c, names)
		if err != nil {
			return err
		}
		screen := newScreen(a)
		defer screen.progress("")
		var outcome error
		for _, target := range targets {
			var meter meter
			var last conn.Update
			for last, err = range c.Watch(ctx, target, conn.WatchOptions{}) {
				if err != nil {
					return err
				}
				if timeout >= 0 && time.Since(began) >= timeout && !last.State.Finished() {
					cause := fmt.Errorf("gave up after %s; %s: %s", units.FormatTime(timeout), jobTitle(last.Job), describeCounts(last.Job.Counts))
					return exitError{exitTimeout, cause}
				}
				screen.warn(last.Warnings)
				screen.progress(meter.line(time.Now(), last.Job))
			}
			explanation, err := c.Why(ctx, target)
			if err != nil {
				return err
			}
			screen.note("muster: " + describeExplanation(explanation, true))
			if last.State != view.Succeeded {
				outcome = exitError{code: exitTasksFailed}
			}
		}
		return outcome
	})
	return command
}
