package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/option"
)

func (a *app) clusterScaleCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "scale NAME N",
		Short:   "Set a cluster's number of workers",
		Example: "  muster cluster scale spark 8",
		Args:    needs("a cluster and a number of workers", 2, 2),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
			workers, err := option.Count(0)(arguments[1])
			if err != nil {
				return usagef("the number of workers: %w", err)
			}
			warnings, err := c.ScaleCluster(ctx, arguments[0], workers)
			a.warn(warnings)
			return err
		}),
	}
}
