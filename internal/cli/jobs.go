package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

func (a *app) jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "jobs",
		Short:   "List jobs",
		Example: "  muster jobs --json",
		Args:    noArguments,
	}
	listing := a.listFlags(command, "job")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		jobs, err := c.Jobs(ctx)
		if err != nil {
			return err
		}
		const headings = "ID NAME STATE TASKS WAITING RUNNING SUCCEEDED FAILED CANCELLED TIME COMMAND"
		return list(listing, itemsOf(jobs), headings, jobRow)
	})
	return command
}

func jobRow(j view.Job) []any {
	return []any{
		j.ID, j.Name, j.State, j.Tasks, j.Waiting, j.Running, j.Succeeded, j.Failed, j.Cancelled,
		elapsed(j.Started, j.Finished), text.Shorten(strings.Join(j.Command, " "), 50),
	}
}
