package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) nodesCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "nodes", Short: "List nodes, with what is in use and what they offer", Example: "  muster nodes --limits", Args: noArguments,
	}
	listing := a.listFlags(command, "node")
	withGone := command.Flags().Bool("all", false, "list gone nodes too")
	withLimits := command.Flags().Bool("limits", false, "say what bounds each node's resources")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		nodes, err := c.Nodes(ctx)
		nodes = slices.DeleteFunc(nodes, func(n view.Node) bool { return n.State == "gone" && !*withGone })
		return list(listing, all(nodes, err), "NAME STATE POOL PILOT TASKS CPUS GPUS MEMORY LEFT NOTE", func(n view.Node) []any {
			left, note := "", oneLine(n.Reason)
			if n.Ends != nil && n.State != "gone" {
				left = units.FormatTime(time.Until(*n.Ends))
			}
			if *withLimits {
				note = strings.Join(n.Limits, "; ")
			} else if note == "" && !n.Connected {
				note = "not connected"
			}
			return []any{
				n.Name, n.State, n.Pool, optional(n.Pilot), n.Running,
				fmt.Sprintf("%g/%g", n.Used.CPUs, n.CPUs), fmt.Sprintf("%g/%g", n.Used.GPUs, n.GPUs), size(n.MemoryMiB), left, note,
			}
		})
	})
	return command
}
