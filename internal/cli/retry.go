package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

func (a *app) retryCommand() *cobra.Command {
	retry := retryChange()
	return retry.addTo(&cobra.Command{
		Use:     "retry JOB[.RANGES]...",
		Short:   "Run again what failed or was cancelled",
		Example: "  muster retry last && muster wait last\n  muster retry 7.10-20,25 -c 'exit_code == 137'",
		Args:    needs("a job", 1, anyNumber),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
			last, err := a.changeEach(ctx, c, names, retry)
			if errors.Is(err, conn.ErrNoServer) {
				return fmt.Errorf("%w\nAdd --here to that, to run the tasks on this machine or allocation", err)
			}
			if err != nil {
				return err
			}
			a.sayIfStillCancelled(last.Job)
			// Tasks that wait again may have nowhere to run.
			newScreen(a).warn(last.Warnings)
			return nil
		}),
	})
}

func (a *app) sayIfStillCancelled(job view.Job) {
	if job.Cancelled > 0 {
		a.say("job %d still has %s: `muster why %[1]d` says why, "+
			"and `muster retry %[1]d.INDEX` runs one that you have cancelled",
			job.ID, text.Count(job.Cancelled, "cancelled task"))
	}
}
