package cli

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/frontend/monitor"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const pagesPort = "1235"

func (a *app) clusterPagesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pages NAME",
		Short:   "Show a cluster's own web pages in a browser",
		Long:    "Show a cluster's own web pages in a browser. It prints their address, and serves them until Ctrl-C.",
		Example: "  muster cluster pages spark",
		Args:    needs("a cluster", 1, 1),
	}
	server := a.webServerFlags(command, pagesPort)
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		name := arguments[0]
		found, err := c.ReadyCluster(ctx, name)
		if err != nil {
			return err
		}
		dashboard := found.Notice.Dashboard
		if dashboard == "" {
			return usagef("%s has no pages that muster knows: it is Ray, or muster did not start its head", name)
		}
		if !strings.HasPrefix(dashboard, "https:") {
			return usagef("the pages of %s need no secret: open %s", name, dashboard)
		}
		proxy, err := cluster.Proxy(found)
		if err != nil {
			return err
		}
		token := rand.Text()
		return server.serve(ctx, c.Dir, monitor.Guard(token, monitor.SameOrigin(proxy)), token)
	})
	return command
}

// pagesHint says how to see a cluster's pages, as the end of a sentence.
func pagesHint(dir workspace.Dir, c view.Cluster) string {
	if c.Dashboard == "" {
		return ""
	}
	if strings.HasPrefix(c.Dashboard, "https:") {
		return "; " + dir.Command("cluster pages "+text.ShellJoin(c.Name)) + " shows its pages"
	}
	return "; its pages are at " + c.Dashboard
}
