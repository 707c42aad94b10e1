package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/framework"
)

func (a *app) clusterCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "cluster",
		Short: "Run a cluster on the nodes: " + strings.Join(framework.ClusterNames(), ", "),
		Example: `  muster cluster run spark -- spark-submit job.py
  muster cluster start dask && eval "$(muster cluster env dask)"`,
		Args: subcommandOnly("`muster clusters` lists them"),
		RunE: showHelp,
	}
	command.AddCommand(a.clusterRunCommand(), a.clusterStartCommand(), a.clusterScaleCommand(), a.clusterStopCommand(),
		a.clusterEnvCommand(), a.clusterPagesCommand())
	return command
}
