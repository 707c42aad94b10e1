package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

var taskStates = []view.State{view.Waiting, view.Running, view.Succeeded, view.Failed, view.Cancelled}

func (a *app) tasksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "tasks JOB",
		Short:   "List a job's tasks",
		Example: "  muster tasks last --state failed",
		Args:    needs("a job", 1, 1),
	}
	listing := a.listFlags(command, "task")
	var states []view.State
	addStates := func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			if !slices.Contains(taskStates, view.State(name)) {
				return fmt.Errorf("choose from %v", taskStates)
			}
			states = append(states, view.State(name))
		}
		return nil
	}
	command.Flags().Var(repeating("STATE,...", addStates), "state", "list only tasks in these states")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		const headings = "INDEX STATE EXIT ATTEMPTS NODE TIME CPU MEMORY ITEM REASON"
		return list(listing, c.Tasks(ctx, arguments[0], states...), headings, taskRow)
	})
	return command
}

func taskRow(t view.Task) []any {
	return []any{
		t.Index, t.State, unlessNil(t.ExitCode), t.Attempts, nodesOf(t.Attempt), elapsed(t.Started, t.Finished),
		formatSeconds(t.CPUSeconds), peakMemory(t.Attempt), text.Shorten(cmp.Or(t.Name, t.Item), 60), reasonCell(t),
	}
}

// reasonCell also has the alternative, so that the columns are the same for all jobs.
func reasonCell(t view.Task) string {
	reason := oneLine(t.Reason)
	if t.Alternative == nil {
		return reason
	}
	return strings.TrimSpace(fmt.Sprintf("%s (alternative %d)", reason, *t.Alternative))
}
