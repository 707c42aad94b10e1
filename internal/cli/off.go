package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

func (a *app) offCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "off [NODE...] [flags]",
		Short: "Give back the whole pilots of some nodes",
		Long: `Give back the whole pilots of some nodes, and withdraw queued pilots. With --pool, that pool is paused too.

No new task starts on them. Evicted tasks run again elsewhere, without using a retry.

  graceful         running tasks are evicted after --grace
  fast             they are evicted now
  peaceful         they finish, however long that takes
  force-graceful   as graceful, even after an earlier peaceful`,
		Example: "  muster off -c 'state == \"idle\"' --dry-run\n  muster off --pool gpu --type fast --wait",
	}
	selection := selectionFlags(command)
	flags := command.Flags()
	var options conn.OffOptions
	flags.StringVar(&options.Type, "type", "", "the `TYPE`, as above (default graceful)")
	flags.Var(into("TIME", &options.Grace, parseOptionalTime), "grace", "how long running tasks get (default 2m)")
	flags.BoolVar(&options.DryRun, "dry-run", false, "list what would stop, and change nothing")
	wait := flags.Bool("wait", false, "return when the pilots have been given back")
	asJSON := jsonFlag(command)
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, names []string) error {
		selection.Nodes = names
		targets, warnings, err := c.Off(ctx, *selection, options)
		if err != nil {
			return err
		}
		err = printList(a, *asJSON, itemsOf(targets), "PILOT POOL BATCH_ID NODES RUNNING TASKS", offTargetRow)
		a.warn(warnings)
		if err != nil || options.DryRun {
			return err
		}
		if selection.Pool != "" {
			a.say("pool %s is paused: `muster pool resume %[1]s` lets it submit pilots again", selection.Pool)
		}
		if *wait {
			return a.awaitOff(ctx, c, targets)
		}
		return nil
	})
	return command
}

func parseOptionalTime(s string) (*time.Duration, error) {
	d, err := units.ParseTime(s)
	return &d, err
}

func offTargetRow(t view.OffTarget) []any {
	tasks := strings.Join(t.Tasks, " ")
	if t.Running > len(t.Tasks) {
		tasks += " …"
	}
	nodes := text.Shorten(strings.Join(t.Nodes, ","), 60)
	return []any{unlessNil(t.Pilot), t.Pool, t.BatchID, nodes, t.Running, tasks}
}

// awaitOff is --wait.
func (a *app) awaitOff(ctx context.Context, c *conn.Client, targets []view.OffTarget) error {
	screen := newScreen(a)
	defer screen.clearProgress()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		targets, err = c.NotYetOff(ctx, targets)
		if err != nil {
			return err
		}
		if len(targets) == 0 {
			return nil
		}
		pilots := text.Count(len(targets), "pilot")
		if !status.Running {
			return fmt.Errorf("the server is down, and %s yet to go: `muster up` carries on", pilots)
		}
		screen.warn(status.Warnings)
		screen.progress("waiting for " + pilots)
		time.Sleep(pause)
	}
}
