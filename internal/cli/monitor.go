package cli

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/compat/parl"
	"github.com/muster-hpc/muster/internal/frontend/monitor"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

const (
	monitorPort    = "1234"
	monitorBallast = 32 << 20
)

func (a *app) monitorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "monitor",
		Short:   "Show the workspace in a browser",
		Long:    "Show the workspace in a browser. It prints the page's address, and serves it until Ctrl-C.",
		Example: "  muster monitor --read-only",
		Args:    noArguments,
	}
	var options monitor.Options
	server := a.webServerFlags(command, monitorPort)
	command.Flags().BoolVar(&options.ReadOnly, "read-only", false, "offer no actions, and use a token of its own")
	parl.AddFlags(command.Flags(), "port")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		// The monitor of a live server keeps little and discards much. Memory that is held and never touched makes
		// collections rarer, and lets garbage grow by no more than its own size.
		defer runtime.KeepAlive(make([]byte, monitorBallast))
		source := feed.New(c)
		// A workspace that cannot be read fails the command, rather than each page.
		if _, err := source.State(); err != nil {
			return err
		}
		options.Token = monitor.KeepToken(c.Dir.MonitorToken(options.ReadOnly))
		return server.serve(ctx, c.Dir, monitor.New(source, options), options.Token)
	})
	return command
}
