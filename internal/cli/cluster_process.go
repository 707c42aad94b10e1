package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/node/clustertask"
)

// clusterProcessCommand is what a cluster's head, driver and workers start as.
func clusterProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use:    clustertask.ProcessCommand,
		Hidden: true,
		RunE: func(_ *cobra.Command, arguments []string) error {
			return exitError{code: clustertask.Run(arguments, agent.Tell)}
		},
	}
}
