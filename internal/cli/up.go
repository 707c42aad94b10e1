package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) upCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "up", Short: "Start the workspace's server in the background, or resume after a crash",
		Example: "  muster up --here", Args: noArguments,
	}
	var options server.Options
	var resources client.Resources
	var settings workspace.NodeSettings
	flags := command.Flags()
	flags.SortFlags = false
	here := flags.Bool("here", false, "also add this allocation's nodes, or this machine")
	addNodeFlags(flags, &resources, &settings.Attributes, "with --here (default: what it was given)")
	flags.AddFlagSet(serverFlags(&options))
	command.RunE = a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		settings.Resources = amountOf(resources)
		if err := checkNodeSettings(settings); err != nil {
			return usage(err)
		}
		if !*here && slices.ContainsFunc([]string{"cpus", "gpus", "mem", "resource", "attr"}, flags.Changed) {
			return usagef("the flags that describe a node need --here")
		}
		status, started, err := ensureServer(ctx, c, options)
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
		return a.addHere(ctx, c, settings)
	})
	return command
}

// comebackTime is how long agents that outlived a server take to find the next, if one of their tries meets silence.
const comebackTime = 10 * time.Second

func (a *app) addHere(ctx context.Context, c *client.Client, settings workspace.NodeSettings) error {
	allocation := systems.Current()
	for began := time.Now(); time.Since(began) < comebackTime; time.Sleep(50 * time.Millisecond) {
		existing, err := findAdopted(ctx, c, allocation)
		if err != nil {
			return err
		}
		if existing == nil {
			break
		}
		if existing.Connected > 0 {
			a.say("its nodes are already here, as pilot %d", existing.ID)
			return nil
		}
	}
	started, err := a.adopt(ctx, c, allocation, settings, false)
	if err != nil {
		return err
	}
	nodes, err := c.Nodes(ctx)
	var count int
	var total resource.Amount
	for _, node := range nodes {
		if node.Pilot != nil && *node.Pilot == started.pilot {
			count, total = count+1, total.Plus(1, amountOf(node.Resources))
		}
	}
	a.say("added %s: %s", text.Count(count, "node"), total)
	return err
}
