package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
)

func (a *app) poolsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pools",
		Short:   "List pools",
		Example: "  muster pools",
		Args:    noArguments,
	}
	listing := a.listFlags(command, "pool")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		pools, err := c.Pools(ctx)
		if err != nil {
			return err
		}
		const headings = "NAME SYSTEM NODES CPUS GPUS MEMORY TIME IDLE PILOTS QUEUED RUNNING NOTE"
		return list(listing, itemsOf(pools), headings, poolRow)
	})
	return command
}

func poolRow(p view.Pool) []any {
	note := oneLine(p.Error)
	if p.Paused {
		note = "paused"
	}
	return []any{
		p.Name, p.System, p.Nodes, unlessZero(p.CPUs), unlessZero(p.GPUs), formatSize(p.MemoryMiB),
		formatSeconds(p.TimeSeconds), formatSeconds(p.IdleSeconds), fmt.Sprintf("%d-%d", p.MinPilots, p.MaxPilots),
		p.PilotsQueued, p.PilotsRunning, note,
	}
}
