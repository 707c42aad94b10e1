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

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) tasksCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "tasks JOB", Short: "List a job's tasks", Example: "  muster tasks last --state failed", Args: needs("a job", 1, 1),
	}
	listing := a.listFlags(command, "task")
	var states []client.State
	command.Flags().Var(flagguard.Repeating{Value: flagValue{"STATE,...", func(names string) error {
		known := []client.State{client.Waiting, client.Running, client.Succeeded, client.Failed, client.Cancelled}
		for name := range strings.SplitSeq(names, ",") {
			if states = append(states, client.State(name)); !slices.Contains(known, client.State(name)) {
				return fmt.Errorf("choose from %v", known)
			}
		}
		return nil
	}}}, "state", "list only tasks in these states")
	command.RunE = a.withHistory(func(ctx context.Context, c *client.Client, arguments []string) error {
		const headings = "INDEX STATE EXIT ATTEMPTS NODE TIME CPU MEMORY ITEM REASON"
		return list(listing, c.Tasks(ctx, arguments[0], states...), headings, func(t client.Task) []any {
			return []any{
				t.Index, t.State, optional(t.ExitCode), t.Attempts, nodesOf(t.Attempt), elapsed(t.Started, t.Finished),
				cpuTime(t.Attempt), peakMemory(t.Attempt), text.Shorten(cmp.Or(t.Name, t.Item), 60), oneLine(t.Reason),
			}
		})
	})
	return command
}

func cpuTime(attempt client.Attempt) string {
	if attempt.CPUSeconds == 0 {
		return ""
	}
	return units.FormatTime(time.Duration(attempt.CPUSeconds * float64(time.Second)))
}

func peakMemory(attempt client.Attempt) string {
	if attempt.PeakMemoryMiB == nil {
		return ""
	}
	return size(int64(math.Ceil(*attempt.PeakMemoryMiB)))
}
