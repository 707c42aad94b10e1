package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func serverFlags(options *server.Options) *pflag.FlagSet {
	*options = session.DefaultServerOptions()
	atLeast := func(least time.Duration) func(string) (time.Duration, error) {
		return func(s string) (time.Duration, error) {
			d, err := units.ParseTime(s)
			if err == nil && d < least {
				err = fmt.Errorf("it must be %s or more", units.FormatTime(least))
			}
			return d, err
		}
	}
	flags := pflag.NewFlagSet("server", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Var(into("TIME", &options.Lease, atLeast(time.Second)), "lease", "run a node's tasks elsewhere when it has been silent this long (default 1m)")
	flags.Var(into("TIME", &options.Poll, atLeast(100*time.Millisecond)), "poll", "how often to ask a batch system about pilots (default 1m)")
	flags.Var(flagValue{"HOST[:PORT]", func(s string) error { options.Listen = s; return nil }}, "listen",
		"where to listen (default: $"+session.ListenVariable+", else a free port on all interfaces)")
	flags.StringSliceVar(&options.Advertise, "advertise", nil, "the `ADDRESS,...` that other hosts try (default: all of this host's)")
	return flags
}

func (a *app) serverProcessCommand() *cobra.Command {
	var options server.Options
	command := &cobra.Command{Use: session.ServerProcess, Hidden: true, Args: noArguments}
	command.Flags().AddFlagSet(serverFlags(&options))
	command.Flags().BoolVar(&options.StopAtOnce, "stop", false, "")
	command.RunE = func(command *cobra.Command, _ []string) error {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		options.Workspace, options.Log = workspace.Dir(a.workspaceFlag), secret.NewLogger(a.stderr)
		return session.Serve(ctx, options, a.stdout)
	}
	return command
}
