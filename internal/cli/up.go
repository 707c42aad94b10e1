package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) upCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "up",
		Short:   "Start the workspace's server in the background, or resume after a crash",
		Example: "  muster up --here",
		Args:    noArguments,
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
		if err := completeNodeSettings(&settings, resources); err != nil {
			return err
		}
		if !*here && slices.ContainsFunc(nodeFlagNames, flags.Changed) {
			return usagef("the flags that describe a node need --here")
		}
		status, started, err := session.EnsureServer(ctx, c, options)
		if err != nil {
			return err
		}
		if started {
			a.say("the server is up: process %d on %s, workspace %s", status.PID, status.Host, status.Workspace)
			a.warn(session.LogoutWarnings(ctx))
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

// serverFlags gives options their defaults, and returns the flags that change them.
func serverFlags(options *server.Options) *pflag.FlagSet {
	*options = session.DefaultServerOptions()
	flags := pflag.NewFlagSet("server", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Var(into("TIME", &options.Lease, timeOfAtLeast(time.Second)), "lease",
		"run a node's tasks elsewhere when it has been silent this long (default 1m)")
	flags.Var(into("TIME", &options.Poll, timeOfAtLeast(100*time.Millisecond)), "poll",
		"how often to ask a batch system about pilots (default 1m)")
	flags.Var(into("HOST[:PORT]", &options.Listen, parseString), "listen",
		"where to listen (default: $"+session.ListenVariable+", else a free port on all interfaces)")
	flags.StringSliceVar(&options.Advertise, "advertise", nil,
		"the `ADDRESS,...` that other hosts try (default: all of this host's)")
	return flags
}

func timeOfAtLeast(least time.Duration) func(string) (time.Duration, error) {
	return func(s string) (time.Duration, error) {
		d, err := units.ParseTime(s)
		if err != nil {
			return 0, err
		}
		if d < least {
			return 0, fmt.Errorf("it must be %s or more", units.FormatTime(least))
		}
		return d, nil
	}
}
