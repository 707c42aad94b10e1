package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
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
	var resources client.Resources
	flags, wishes := command.Flags(), &config.Wishes
	flags.SortFlags = false
	flags.StringVar(&wishes.Name, "name", "", "the node's `NAME` (default: the host's)")
	addNodeFlags(flags, &resources, &wishes.Attributes, "(default: what it was given)")
	flags.Var(into("TIME", &wishes.Time, units.ParseTime), "time", "leave after this long")
	flags.StringVar(&wishes.Check, "check", "", "take no work unless the shell command `CMD` succeeds")
	// Pilots start their agents with these.
	ticket := flags.String("ticket", "", "")
	flags.BoolVar(&config.Tied, "tied", false, "")
	flags.Lookup("ticket").Hidden, flags.Lookup("tied").Hidden = true, true
	command.RunE = func(*cobra.Command, []string) (err error) {
		if *ticket != "" {
			config.Ticket, err = workspace.ReadTicket(*ticket)
		} else if config.Workspace, _, err = a.workspace(); err == nil {
			wishes.Resources = amountOf(resources)
			err = usage(checkWishes(*wishes))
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

func checkWishes(wishes workspace.Wishes) error {
	if wishes.Name != "" {
		if err := spec.CheckName("a node", wishes.Name); err != nil {
			return err
		}
	}
	return spec.CheckOffer(wishes.Resources.Proto(), wishes.Attributes)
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
