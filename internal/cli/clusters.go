package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
)

func (a *app) clustersCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "clusters",
		Short:   "List clusters",
		Example: "  muster clusters --all",
		Args:    noArguments,
	}
	listing := a.listFlags(command, "cluster")
	withEnded := command.Flags().Bool("all", false, "list those that have been stopped too")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		clusters, err := c.Clusters(ctx)
		if err != nil {
			return err
		}
		if !*withEnded {
			clusters = withoutEnded(clusters)
		}
		return list(listing, itemsOf(clusters), "NAME JOB FRAMEWORK STATE WORKERS ADDRESS DASHBOARD NOTE", clusterRow)
	})
	return command
}

// withoutEnded keeps a cluster that has failed in sight, until another takes its name.
func withoutEnded(clusters []view.Cluster) []view.Cluster {
	newest := map[string]int{}
	for _, c := range clusters {
		newest[c.Name] = c.Job
	}
	return slices.DeleteFunc(clusters, func(c view.Cluster) bool { return c.State == "ended" || newest[c.Name] != c.Job })
}

func clusterRow(c view.Cluster) []any {
	workers := fmt.Sprintf("%d/%d", c.Workers, c.Wanted)
	return []any{c.Name, c.Job, c.Framework, c.State, workers, c.Address, c.Dashboard, oneLine(c.Reason)}
}
