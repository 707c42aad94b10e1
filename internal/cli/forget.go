package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) forgetCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "forget [JOB...]", Short: "Drop finished jobs and their output for good, to free disk and memory",
		Example: "  muster forget 3 sweep\n  muster forget --older-than 30d",
	}
	var age time.Duration
	command.Flags().Var(into("T", &age, units.ParseTime), "older-than", "in place of names: all jobs that finished more than this long ago")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
		if byAge := command.Flags().Changed("older-than"); byAge == (len(names) > 0) {
			return usagef("either name jobs, or give --older-than")
		}
		ids, err := chooseJobs(ctx, c, names, age)
		if err != nil {
			return err
		}
		warnings, err := c.Forget(ctx, ids...)
		if a.warn(warnings); err == nil {
			a.say("forgot %s", text.Count(len(ids), "job"))
		}
		return err
	})
	return command
}

func chooseJobs(ctx context.Context, c *conn.Client, names []string, age time.Duration) (ids []int, _ error) {
	if len(names) == 0 {
		jobs, err := c.Jobs(ctx)
		for _, job := range jobs {
			if job.Finished != nil && time.Since(*job.Finished) > age {
				ids = append(ids, job.ID)
			}
		}
		return ids, err
	}
	targets, err := resolve(ctx, c, names)
	for _, target := range targets {
		id, errPart := strconv.Atoi(target)
		if ids = append(ids, id); errPart != nil {
			return nil, usagef("%s is part of a job, and only whole jobs can be forgotten", target)
		}
	}
	return ids, err
}
