package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

func (a *app) drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "drain [NODE...] [flags]",
		Short:   "Keep new tasks off nodes, and let their running ones finish",
		Example: "  muster drain node7 --reason 'slow disk'\n  muster drain -c 'rack == 7'",
	}
	selection := selectionFlags(command)
	reason := command.Flags().String("reason", "", "the `TEXT` that `muster nodes` shows")
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, names []string) error {
		selection.Nodes = names
		drained, warnings, err := c.Drain(ctx, *selection, *reason)
		if err != nil {
			return err
		}
		a.warn(warnings)
		a.say("draining %s", describeNodes(drained))
		return a.warnOfOtherNodesOnHosts(ctx, c, names)
	})
	return command
}

// warnOfOtherNodesOnHosts is for users who take a node's name for its host's.
func (a *app) warnOfOtherNodesOnHosts(ctx context.Context, c *conn.Client, names []string) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if slices.Contains(names, n.Host) && view.TakesWork(n) {
			a.say("node %s on the same host still takes work: `muster drain -c 'host == %q'` drains them all", n.Name, n.Host)
		}
	}
	return nil
}

func describeNodes(names []string) string {
	return text.Count(len(names), "node") + ": " + text.Some(names)
}
