package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/history/record"
)

func (a *app) recordCommand() *cobra.Command {
	return &cobra.Command{
		Use: "record DIR", Short: "Export the workspace's history, to replay, simulate or share",
		Long: `Export the workspace's pools, pilots, jobs and outcomes to a new folder of text files.

It holds no keys, no task output, and none of the variables that tasks inherited.`,
		Example: "  muster record campaign && muster replay campaign", Args: needs("a folder for the record", 1, 1),
		RunE: a.withHistory(func(_ context.Context, c *conn.Client, arguments []string) error {
			r, err := export(c)
			if err != nil {
				return err
			}
			if err := r.Write(arguments[0]); err != nil {
				return usagef("cannot write the record: %w", err)
			}
			tasks, unfinished := 0, 0
			for _, job := range r.Jobs {
				if tasks += int(job.Layout.Size()); job.Finished == record.Never {
					unfinished++
				}
			}
			a.say("recorded %s with %s in %s", text.Count(len(r.Jobs), "job"), text.Count(tasks, "task"), arguments[0])
			if r.MayHoldSecrets() {
				a.say("only you can read it, as it holds --env values or a pool's settings: look at those before you share it")
			}
			if unfinished > 0 {
				a.say("warning: %s had not finished", text.Count(unfinished, "job"))
			}
			return nil
		}),
	}
}

func export(c *conn.Client) (*record.Record, error) {
	dir := c.Dir
	if !dir.Exists() {
		return nil, usagef("there is no workspace at %s: `muster run` or `muster up` makes one", dir)
	}
	return record.Export(dir)
}
