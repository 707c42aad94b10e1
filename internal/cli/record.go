package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (a *app) recordCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "record DIR",
		Short: "Export the workspace's history, to replay, simulate or share",
		Long: `Export the workspace's pools, pilots, jobs and outcomes to a new folder of text files.

It holds no keys, no task output, and none of the variables that tasks inherited.`,
		Example: "  muster record campaign && muster replay campaign",
		Args:    needs("a folder for the record", 1, 1),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
			exported, err := export(ctx, c)
			if err != nil {
				return err
			}
			if err := exported.Write(arguments[0]); err != nil {
				return usagef("cannot write the record: %w", err)
			}
			a.sayRecorded(exported, arguments[0])
			return nil
		}),
	}
}

// export counts what still runs up to the present if a server is up, as `usage` and the monitor do.
func export(ctx context.Context, c *conn.Client) (*record.Record, error) {
	const answerTimeout = 5 * time.Second
	if !c.Dir.Exists() {
		return nil, usagef("there is no workspace at %s: `muster run` or `muster up` makes one", c.Dir)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := c.Server.GetStatus(ctx, &pb.Empty{})
	return record.Export(c.Dir, err == nil)
}

func (a *app) sayRecorded(r *record.Record, folder string) {
	var tasks, unfinished int
	for _, job := range r.Jobs {
		tasks += int(job.Layout.Size())
		if job.Finished == record.Never {
			unfinished++
		}
	}
	a.say("recorded %s with %s in %s", text.Count(len(r.Jobs), "job"), text.Count(tasks, "task"), folder)
	if r.MayHoldSecrets() {
		a.say("only you can read it, as it holds --env values or a pool's settings: look at those before you share it")
	}
	if unfinished > 0 {
		a.say("warning: %s had not finished", text.Count(unfinished, "job"))
	}
}
