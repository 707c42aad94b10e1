package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) agentCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "agent", Short: "Serve this host as a node, in the foreground",
		Long:    "Serve this host as a node, in the foreground. The host must see the workspace's folder.",
		Example: "  muster agent --cpus 8 --resource licence=2", Args: noArguments,
	}
	var config agent.Config
	var resources view.Resources
	flags, settings := command.Flags(), &config.NodeSettings
	flags.SortFlags = false
	flags.StringVar(&settings.Name, "name", "", "the node's `NAME` (default: the host's)")
	addNodeFlags(flags, &resources, &settings.Attributes, "(default: what it was given)")
	flags.Var(into("TIME", &settings.Time, units.ParseTime), "time", "leave after this long")
	flags.StringVar(&settings.Check, "check", "", "take no work unless the shell command `CMD` succeeds")
	// Pilots start their agents with these.
	ticket := flags.String("ticket", "", "")
	flags.BoolVar(&config.Tied, "tied", false, "")
	flags.Lookup("ticket").Hidden, flags.Lookup("tied").Hidden = true, true
	command.RunE = func(*cobra.Command, []string) (err error) {
		if *ticket != "" {
			config.Ticket, err = workspace.ReadTicket(*ticket)
		} else if config.Workspace, _, err = a.workspace(); err == nil {
			settings.Resources = amountOf(resources)
			err = usage(checkNodeSettings(*settings))
		}
		if err != nil {
			return err
		}
		// An agent waits for a workspace that is not there yet, but waiting will not open another user's.
		if _, err := config.Workspace.Server(); *ticket == "" && errors.Is(err, fs.ErrPermission) {
			return err
		}
		return agent.Guard(config)
	}
	return command
}

func checkNodeSettings(settings workspace.NodeSettings) error {
	if settings.Name != "" {
		if err := spec.CheckName("a node", settings.Name); err != nil {
			return err
		}
	}
	return spec.CheckOffer(settings.Resources.Proto(), settings.Attributes)
}

func agentProcessCommand() *cobra.Command {
	return &cobra.Command{Use: agent.ChildCommand, Hidden: true, RunE: func(*cobra.Command, []string) error { return agent.Run() }}
}

// The argument is the pilot's tag, by which its process is recognised.
func pilotProcessCommand() *cobra.Command {
	command := &cobra.Command{Use: "pilot-process", Hidden: true}
	ticket, tied := command.Flags().String("ticket", "", ""), command.Flags().Bool("tied", false, "")
	command.Run = func(*cobra.Command, []string) { pilot.Run(*ticket, *tied) }
	return command
}
