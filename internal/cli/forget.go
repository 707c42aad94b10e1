package cli

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) forgetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "forget [JOB...]",
		Short:   "Drop finished jobs and their output for good, to free disk and memory",
		Example: "  muster forget 3 sweep\n  muster forget --older-than 30d",
	}
	var age time.Duration
	command.Flags().Var(into("T", &age, units.ParseTime), "older-than",
		"in place of names: all jobs that finished more than this long ago")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, names []string) (err error) {
		byName := len(names) > 0
		if byName == command.Flags().Changed("older-than") {
			return usagef("either name jobs, or give --older-than")
		}
		var ids []int
		if byName {
			ids, err = jobsNamed(ctx, c, names)
		} else {
			ids, err = jobsOlderThan(ctx, c, age)
		}
		if err != nil {
			return err
		}
		warnings, err := c.Forget(ctx, ids...)
		a.warn(warnings)
		if err != nil {
			return err
		}
		a.say("forgot %s", text.Count(len(ids), "job"))
		return nil
	})
	return command
}

func jobsNamed(ctx context.Context, c *conn.Client, names []string) ([]int, error) {
	targets, err := c.Resolve(ctx, names)
	if err != nil {
		return nil, err
	}
	var ids []int
	for _, target := range targets {
		id, err := strconv.Atoi(target)
		if err != nil {
			return nil, usagef("%s is part of a job, and only whole jobs can be forgotten", target)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// jobsOlderThan leaves out those whose results a newer one has taken over.
func jobsOlderThan(ctx context.Context, c *conn.Client, age time.Duration) (ids []int, _ error) {
	jobs, err := c.StoredJobs(ctx)
	if err != nil {
		return nil, err
	}
	goes := map[uint32]bool{}
	for _, job := range slices.Backward(jobs) {
		isOld := job.Finished != 0 && time.Since(time.Unix(0, job.Finished)) > age
		if isOld && !slices.ContainsFunc(job.Heirs, func(heir uint32) bool { return !goes[heir] }) {
			goes[job.Id] = true
			ids = append(ids, int(job.Id))
		}
	}
	return ids, nil
}
