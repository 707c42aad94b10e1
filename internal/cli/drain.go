package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
)

func selectionFlags(command *cobra.Command) *conn.Selection {
	selection := &conn.Selection{}
	flags := command.Flags()
	flags.SortFlags = false
	flags.VarP(flagguard.Repeating{Value: flagValue{"EXPR", func(s string) error {
		selection.Constraint = both(selection.Constraint, s)
		_, err := parseFilter(s)
		return err
	}}}, "constraint", "c", "only the nodes for which this ClassAd expression holds")
	flags.StringVar(&selection.Pool, "pool", "", "only the nodes of the pool `NAME`")
	flags.BoolVar(&selection.All, "all", false, "all nodes")
	return selection
}

func (a *app) sayOfNodes(nodes []string, what string) {
	a.say("%s %s: %s", what, text.Count(len(nodes), "node"), text.Shorten(strings.Join(nodes, " "), 300))
}

func (a *app) drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "drain [NODE...] [flags]", Short: "Keep new tasks off nodes, and let their running ones finish",
		Example: "  muster drain node7 --reason 'slow disk'\n  muster drain -c 'rack == 7'",
	}
	selection := selectionFlags(command)
	reason := command.Flags().String("reason", "", "the `TEXT` that `muster nodes` shows")
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
		selection.Nodes = arguments
		nodes, err := c.Drain(ctx, *selection, *reason)
		if err == nil {
			a.sayOfNodes(nodes, "draining")
			err = a.sayOfSiblings(ctx, c, arguments)
		}
		return err
	})
	return command
}

// sayOfSiblings is for those who take a node's name for its host's.
func (a *app) sayOfSiblings(ctx context.Context, c *conn.Client, names []string) error {
	nodes, err := c.Nodes(ctx)
	for _, n := range nodes {
		if slices.Contains(names, n.Host) && (n.State == "idle" || n.State == "busy") {
			a.say("node %s on the same host still takes work: `muster drain -c 'host == %q'` drains them all", n.Name, n.Host)
		}
	}
	return err
}

func (a *app) undrainCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "undrain [NODE...] [flags]", Short: "Let drained nodes take tasks again", Example: "  muster undrain -c 'state == \"drained\"'",
	}
	selection := selectionFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
		selection.Nodes = arguments
		nodes, warnings, err := c.Undrain(ctx, *selection)
		if a.warn(warnings); len(nodes) > 0 {
			a.sayOfNodes(nodes, "undrained")
		}
		return err
	})
	return command
}
