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
		Use:     "nodes",
		Short:   "List nodes, with what is in use and what they offer",
		Example: "  muster nodes --limits",
		Args:    noArguments,
	}
	listing := a.listFlags(command, "node")
	withGone := command.Flags().Bool("all", false, "list gone nodes too")
	withLimits := command.Flags().Bool("limits", false, "say what bounds each node's resources")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		all := len(nodes)
		if !*withGone {
			nodes = slices.DeleteFunc(nodes, func(n view.Node) bool { return n.State == "gone" })
		}
		if len(nodes) == 0 && all > 0 && !*listing.asJSON {
			a.say("no node is left: --all lists those that have gone")
		}
		const headings = "NAME STATE POOL PILOT TASKS CPUS GPUS MEMORY LEFT NOTE"
		return list(listing, itemsOf(nodes), headings, func(n view.Node) []any { return nodeRow(n, *withLimits) })
	})
	return command
}

func nodeRow(n view.Node, withLimits bool) []any {
	timeLeft := ""
	if n.Ends != nil && n.State != "gone" {
		timeLeft = units.FormatTime(time.Until(*n.Ends))
	}
	note := oneLine(n.Reason)
	switch {
	case withLimits:
		note = strings.Join(n.Limits, "; ")
	case n.SilentSeconds > 0:
		note = strings.TrimSuffix("silent for "+formatSeconds(n.SilentSeconds)+"; "+note, "; ")
	case note == "" && !n.Connected:
		note = "not connected"
	}
	cpus := fmt.Sprintf("%g/%g", n.Used.CPUs, n.CPUs)
	gpus := fmt.Sprintf("%g/%g", n.Used.GPUs, n.GPUs)
	return []any{
		n.Name, n.State, n.Pool, unlessNil(n.Pilot), n.Running, cpus, gpus, formatSize(n.MemoryMiB), timeLeft, note,
	}
}
