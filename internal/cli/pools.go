package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) poolsCommand() *cobra.Command {
	command := &cobra.Command{Use: "pools", Short: "List pools", Example: "  muster pools", Args: noArguments}
	listing := a.listFlags(command, "pool")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		const headings = "NAME SYSTEM NODES CPUS GPUS MEMORY TIME IDLE PILOTS QUEUED RUNNING NOTE"
		return list(listing, all(c.Pools(ctx)), headings, func(p view.Pool) []any {
			note := oneLine(p.Error)
			if p.Paused {
				note = "paused"
			}
			return []any{
				p.Name, p.System, p.Nodes, unlessZero(p.CPUs), unlessZero(p.GPUs), size(p.MemoryMiB),
				seconds(p.TimeSeconds), seconds(p.IdleSeconds), fmt.Sprintf("%d-%d", p.MinPilots, p.MaxPilots),
				p.PilotsQueued, p.PilotsRunning, note,
			}
		})
	})
	return command
}

func unlessZero(amount float64) any {
	if amount == 0 {
		return ""
	}
	return amount
}

func seconds(count float64) string {
	if count == 0 {
		return ""
	}
	return units.FormatTime(time.Duration(count * float64(time.Second)))
}
