package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) upCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "up", Short: "Start the workspace's server in the background, or resume after a crash",
		Example: "  muster up --here", Args: noArguments,
	}
	var options server.Options
	var resources view.Resources
	var settings workspace.NodeSettings
	flags := command.Flags()
	flags.SortFlags = false
	here := flags.Bool("here", false, "also add this allocation's nodes, or this machine")
	addNodeFlags(flags, &resources, &settings.Attributes, "with --here (default: what it was given)")
	flags.AddFlagSet(serverFlags(&options))
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, _ []string) error {
		settings.Resources = amountOf(resources)
		if err := checkNodeSettings(settings); err != nil {
			return usage(err)
		}
		if !*here && slices.ContainsFunc([]string{"cpus", "gpus", "mem", "resource", "attr"}, flags.Changed) {
			return usagef("the flags that describe a node need --here")
		}
		status, started, err := session.EnsureServer(ctx, c, options)
		if err != nil {
			return err
		}
		if started {
			a.say("the server is up: process %d on %s, workspace %s", status.PID, status.Host, status.Workspace)
		} else {
			a.say("the server is already up, and keeps its settings: process %d on %s", status.PID, status.Host)
		}
		if !*here {
			return nil
		}
		s, err := a.opener(true).Connect()
		if err != nil {
			return err
		}
		defer s.Close()
		return s.AddHere(ctx, settings)
	})
	return command
}
