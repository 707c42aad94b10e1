package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/node/pilot"
)

// pilotProcessCommand starts a pilot's agents. Its argument is the pilot's tag, by which the process is recognised.
func pilotProcessCommand() *cobra.Command {
	command := &cobra.Command{Use: "pilot-process", Hidden: true}
	ticket := command.Flags().String("ticket", "", "")
	tied := command.Flags().Bool("tied", false, "")
	command.Run = func(*cobra.Command, []string) { pilot.Run(*ticket, *tied) }
	return command
}
