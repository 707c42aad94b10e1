package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
)

func (a *app) clusterStartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "start FRAMEWORK [flags]",
		Short: "Start a cluster, print its address when it is ready, and leave it running",
		Long: `Start a cluster, print its address when it is ready, and leave it running.

It starts the workspace's server if need be. ` +
			"A server with no nodes and no pools gets this allocation, or this machine.",
		Example: "  muster cluster start spark --workers 4",
		Args:    needs("a framework", 1, 1),
	}
	launch := &clusterLaunch{app: a, detach: true}
	launch.addFlags(command.Flags())
	launch.onReady = func(_ context.Context, c view.Cluster) error {
		hint := launch.session.Dir.Command("cluster env " + text.ShellJoin(c.Name))
		a.say("to use it: eval \"$(%s)\"", strings.Trim(hint, "`"))
		_, err := fmt.Fprintln(a.stdout, c.Address)
		return err
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		launch.request.Framework = arguments[0]
		return launch.execute(command.Context(), func(ctx context.Context) (*session.Session, error) {
			wantsNodes := launch.request.Pool == ""
			return a.opener(launch.here).OpenLasting(ctx, wantsNodes)
		})
	}
	return command
}
