package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/compat/glideinoff"
	"github.com/muster-hpc/muster/internal/model/attribute"
)

func (a *app) glideinOffCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "glidein_off [flags] [NAME]", Short: "Turn pilots off, as glideinWMS's glidein_off does",
		Long: `Turn pilots off, as glideinWMS's glidein_off does.

A group is a pool, and the work dir is a workspace. A node that any selector matches stops its whole pilot.`,
		Example: "  muster glidein_off -g gpu -peaceful -const 'Activity == \"Idle\"'",
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		asked, err := glideinoff.Parse(arguments)
		if errors.Is(err, pflag.ErrHelp) {
			return command.Help()
		}
		if err != nil {
			return usagef("%w\nSee `muster glidein_off --help`", err)
		}
		if err = a.glideinOff(command.Context(), asked); err == nil || errors.As(err, new(exitError)) {
			return err
		}
		_, _ = fmt.Fprintf(a.stderr, glideinoff.Exception, err)
		return exitError{code: glideinoff.ExitError}
	}
	return withOwnFlags(command, "Flags:\n"+glideinoff.Flags())
}

func (a *app) glideinOff(ctx context.Context, asked *glideinoff.Invocation) error {
	c, err := conn.Open(cmp.Or(asked.Workspace, a.workspaceFlag))
	if err = cmp.Or(asked.Check(), err); err != nil {
		return err
	}
	defer c.Close()
	masters, err := glideinMasters(ctx, c, asked)
	if err != nil {
		return err
	}
	var sending sync.WaitGroup
	var failed atomic.Bool
	var warnings sync.Map
	turns := make(chan struct{}, min(asked.Parallel, len(masters)))
	for _, node := range masters {
		if turns <- struct{}{}; !asked.Quiet {
			_, _ = fmt.Fprintf(a.stdout, glideinoff.Sending, node.Handle)
		}
		sending.Go(func() {
			// The handle keeps it from reaching a new node that has taken the name.
			selection := conn.Selection{Constraint: fmt.Sprintf("handle =?= %q", node.Handle), Nodes: []string{node.Name}}
			_, said, err := c.Off(ctx, selection, conn.OffOptions{Type: asked.Type})
			if err != nil {
				failed.Store(true)
				a.say("%s: %v", node.Handle, err)
			}
			for _, warning := range said {
				if _, old := warnings.LoadOrStore(warning, true); !old && !asked.Quiet {
					a.warn([]string{warning})
				}
			}
			<-turns
		})
	}
	if sending.Wait(); !failed.Load() {
		return nil
	}
	if !asked.Quiet {
		_, _ = a.stderr.WriteString(glideinoff.PartlyFailed)
	}
	return exitError{code: glideinoff.ExitPartly}
}

// glideinMasters returns one selected node of each pilot.
func glideinMasters(ctx context.Context, c *conn.Client, asked *glideinoff.Invocation) (masters []view.Node, _ error) {
	filter, err := parseFilter(cmp.Or(asked.Constraint, "false"))
	status, errStatus := c.Status(ctx)
	nodes, errNodes := c.Nodes(ctx)
	if err = cmp.Or(err, errStatus, errNodes); err != nil {
		return nil, err
	}
	if !status.Running {
		return nil, fmt.Errorf("no server is up for the workspace %s", string(c.Dir))
	}
	nodes = slices.DeleteFunc(nodes, func(n view.Node) bool { return n.State == "gone" || n.Pool != asked.Pool })
	ad, now, seen := func(n view.Node) classad.Ad { return adOf(filter, n) }, time.Now(), map[string]bool{}
	for _, n := range nodes {
		if !seen[n.Handle] && (asked.All || slices.Contains(asked.Names, n.Name) || asked.Address == n.Handle || filter.Matches(ad(n), now)) {
			seen[n.Handle], masters = true, append(masters, n)
		}
	}
	switch {
	case filter.TimedOut():
		return nil, attribute.ErrSlowPattern
	case len(masters) > 0:
		return masters, nil
	case len(nodes) > 0 && asked.Constraint != "":
		return nil, fmt.Errorf("%s\n%s", glideinoff.NoMatch, attribute.Explain(filter, nodes, ad, "node", now))
	}
	return nil, fmt.Errorf("%s\npool %s has %s", glideinoff.NoMatch, text.Printable(asked.Pool), text.Count(len(nodes), "node"))
}
