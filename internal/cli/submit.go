package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
)

func (a *app) submitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "submit [flags] [--] COMMAND...",
		Short:   "Queue a job on the server, and print its number",
		Example: "  muster submit --each samples.csv --cpus 4 -- ./align {sample}",
	}
	var job jobFlags
	job.addTo(command)
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
		request, err := job.submitRequest(arguments, a.stdin)
		if err != nil {
			return err
		}
		if job.dryRun {
			return a.dryRun(ctx, request)
		}
		submission, err := c.Submit(ctx, request)
		if err != nil {
			return err
		}
		a.sayIfResumed(submission)
		a.warn(submission.Warnings)
		_, err = fmt.Fprintln(a.stdout, submission.Job.ID)
		return err
	})
	return command
}
