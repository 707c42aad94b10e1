package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// The table has all jobs if they are at most mostJobsShown. Otherwise it has the newest, and the newest in some states.
const (
	mostJobsShown   = 100
	newestJobsShown = 20
)

var jobsShownByState = map[view.State]int{view.Running: 40, view.Waiting: 20, view.Failed: 20}

const jobHeadings = "ID NAME STATE TASKS WAITING RUNNING SUCCEEDED FAILED CANCELLED TIME COMMAND"

func (a *app) jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "jobs",
		Short:   "List jobs",
		Example: "  muster jobs --json\n  muster jobs -c 'state == \"failed\"'",
		Args:    noArguments,
	}
	listing := a.listFlags(command, "job")
	all := command.Flags().Bool("all", false,
		fmt.Sprintf("list all jobs even if there are over %d, as --json and -c do", mostJobsShown))
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		if *all || *listing.asJSON || listing.filter != nil {
			return list(listing, c.FindJobs(ctx, conn.JobFilter{}), jobHeadings, jobRow)
		}
		return listSomeJobs(ctx, c, listing)
	})
	return command
}

func listSomeJobs(ctx context.Context, c *conn.Client, l *listing) error {
	page, err := c.JobPage(ctx, &pb.ListJobsRequest{Newest: mostJobsShown, Count: true})
	if err != nil {
		return err
	}
	jobs := view.All(page.Jobs, view.JobOf)
	total := view.CountsOf(page.States)
	if total.Tasks <= mostJobsShown {
		return list(l, itemsOf(jobs), jobHeadings, jobRow)
	}
	jobs = jobs[len(jobs)-newestJobsShown:]
	for state, most := range jobsShownByState {
		some, err := c.JobsWhere(ctx, &pb.JobFilter{States: []pb.TaskState{view.EncodeState(state)}}, most)
		if err != nil {
			return err
		}
		jobs = append(jobs, some...)
	}
	slices.SortFunc(jobs, func(a, b view.Job) int { return a.ID - b.ID })
	jobs = slices.CompactFunc(jobs, func(a, b view.Job) bool { return a.ID == b.ID })
	if err := list(l, itemsOf(jobs), jobHeadings, jobRow); err != nil {
		return err
	}
	l.say("showing %d of %s (%s); --all lists all, and -c 'state == \"failed\"' all that match",
		len(jobs), text.Count(total.Tasks, "job"), describeCounts(total))
	return nil
}

func jobRow(j view.Job) []any {
	return []any{
		j.ID, j.Name, j.State, j.Tasks, j.Waiting, j.Running, j.Succeeded, j.Failed, j.Cancelled,
		elapsed(j.Started, j.Finished), text.Shorten(strings.Join(j.Command, " "), 50),
	}
}
