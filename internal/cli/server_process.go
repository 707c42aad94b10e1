package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// serverProcessCommand is the server that session.EnsureServer starts in the background.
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
