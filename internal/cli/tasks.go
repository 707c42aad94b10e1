package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) tasksCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "tasks JOB", Short: "List a job's tasks", Example: "  muster tasks last --state failed", Args: needs("a job", 1, 1),
	}
	listing := a.listFlags(command, "task")
	var states []view.State
	command.Flags().Var(flagguard.Repeating{Value: flagValue{"STATE,...", func(names string) error {
		known := []view.State{view.Waiting, view.Running, view.Succeeded, view.Failed, view.Cancelled}
		for name := range strings.SplitSeq(names, ",") {
			if states = append(states, view.State(name)); !slices.Contains(known, view.State(name)) {
				return fmt.Errorf("choose from %v", known)
			}
		}
		return nil
	}}}, "state", "list only tasks in these states")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		const headings = "INDEX STATE EXIT ATTEMPTS NODE TIME CPU MEMORY ITEM REASON"
		return list(listing, c.Tasks(ctx, arguments[0], states...), headings, func(t view.Task) []any {
			return []any{
				t.Index, t.State, optional(t.ExitCode), t.Attempts, nodesOf(t.Attempt), elapsed(t.Started, t.Finished),
				cpuTime(t.Attempt), peakMemory(t.Attempt), text.Shorten(cmp.Or(t.Name, t.Item), 60), oneLine(t.Reason),
			}
		})
	})
	return command
}

func cpuTime(attempt view.Attempt) string {
	if attempt.CPUSeconds == 0 {
		return ""
	}
	return units.FormatTime(time.Duration(attempt.CPUSeconds * float64(time.Second)))
}

func peakMemory(attempt view.Attempt) string {
	if attempt.PeakMemoryMiB == nil {
		return ""
	}
	return size(int64(math.Ceil(*attempt.PeakMemoryMiB)))
}
