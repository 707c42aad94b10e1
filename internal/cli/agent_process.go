package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/node/agent"
)

// agentProcessCommand is the agent proper, which agent.Guard starts as its child.
func agentProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use:    agent.ChildCommand,
		Hidden: true,
		RunE:   func(*cobra.Command, []string) error { return agent.Run() },
	}
}
