package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
)

func (a *app) pilotsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pilots",
		Short:   "List pilots, and why they wait or ended",
		Example: "  muster pilots",
		Args:    noArguments,
	}
	listing := a.listFlags(command, "pilot")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		pilots, err := c.Pilots(ctx)
		if err != nil {
			return err
		}
		return list(listing, itemsOf(pilots), "ID POOL SYSTEM BATCH_ID STATE NODES TIME REASON", pilotRow)
	})
	return command
}

func pilotRow(p view.Pilot) []any {
	nodes := fmt.Sprint(p.Nodes)
	if p.State == "running" && p.Connected != p.Nodes {
		nodes = fmt.Sprintf("%d/%d", p.Connected, p.Nodes)
	}
	return []any{p.ID, p.Pool, p.System, p.BatchID, p.State, nodes, elapsed(p.Started, p.Finished), oneLine(p.Reason)}
}
