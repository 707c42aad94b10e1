package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) agentCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "agent",
		Short:   "Serve this host as a node, in the foreground",
		Long:    "Serve this host as a node, in the foreground. The host must see the workspace's folder.",
		Example: "  muster agent --cpus 8 --resource licence=2",
		Args:    noArguments,
	}
	var config agent.Config
	var resources view.Resources
	settings := &config.NodeSettings
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&settings.Name, "name", "", "the node's `NAME` (default: the host's)")
	addNodeFlags(flags, &resources, &settings.Attributes, "(default: what it was given)")
	flags.Var(into("TIME", &settings.Time, units.ParseTime), "time", "leave after this long")
	flags.StringVar(&settings.Check, "check", "", "take no work unless the shell command `CMD` succeeds")
	// Pilots start their agents with these.
	ticket := flags.String("ticket", "", "")
	flags.BoolVar(&config.Tied, "tied", false, "")
	flags.Lookup("ticket").Hidden = true
	flags.Lookup("tied").Hidden = true

	command.RunE = func(*cobra.Command, []string) (err error) {
		if *ticket != "" {
			defer batch.RemoveOwnCopy()
			config.Ticket, err = workspace.ReadTicket(*ticket)
			if err != nil {
				return err
			}
			return agent.Guard(config)
		}
		config.Workspace, _, err = a.workspace()
		if err != nil {
			return err
		}
		if err := completeNodeSettings(settings, resources); err != nil {
			return err
		}
		// An agent waits for a workspace that is not there yet, but waiting will not open another user's.
		if _, err := config.Workspace.Server(); errors.Is(err, fs.ErrPermission) {
			return err
		}
		return agent.Guard(config)
	}
	return command
}
