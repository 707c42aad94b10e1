package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
)

func (a *app) clusterStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop NAME",
		Short:   "Stop a cluster, and wait until its processes are gone",
		Example: "  muster cluster stop spark",
		Args:    needs("a cluster", 1, 1),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
			found, err := c.Cluster(ctx, arguments[0])
			if err != nil {
				return err
			}
			if found.Over() {
				a.say("the cluster %s was already over: %s", found.Name, found.Reason)
			}
			return c.StopCluster(ctx, found)
		}),
	}
}
