package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
		Use: "off [NODE...] [flags]", Short: "Give back the whole pilots of some nodes",
		Long: `Give back the whole pilots of some nodes, and withdraw queued pilots. With --pool, that pool is paused too.

No new task starts on them. Evicted tasks run again elsewhere, without using a retry.

  graceful         running tasks are evicted after --grace
  fast             they are evicted now
  peaceful         they finish, however long that takes
  force-graceful   as graceful, even after an earlier peaceful`,
		Example: "  muster off -c 'state == \"idle\"' --dry-run\n  muster off --pool gpu --type fast --wait",
	}
	selection, flags := selectionFlags(command), command.Flags()
	var options conn.OffOptions
	flags.StringVar(&options.Type, "type", "", "the `TYPE`, as above (default graceful)")
	flags.Var(into("TIME", &options.Grace, func(s string) (*time.Duration, error) {
		grace, err := units.ParseTime(s)
		return &grace, err
	}), "grace", "how long running tasks get (default 2m)")
	flags.BoolVar(&options.DryRun, "dry-run", false, "list what would stop, and change nothing")
	wait, asJSON := flags.Bool("wait", false, "return when the pilots have been given back"), jsonFlag(command)
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
		selection.Nodes = arguments
		targets, warnings, err := c.Off(ctx, *selection, options)
		err = printList(a, *asJSON, all(targets, err), "PILOT POOL BATCH_ID NODES RUNNING TASKS", func(t view.OffTarget) []any {
			tasks := strings.Join(t.Tasks, " ")
			if t.Running > len(t.Tasks) {
				tasks += " …"
			}
			return []any{optional(t.Pilot), t.Pool, t.BatchID, text.Shorten(strings.Join(t.Nodes, ","), 60), t.Running, tasks}
		})
		if a.warn(warnings); err != nil || options.DryRun {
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

func (a *app) awaitOff(ctx context.Context, c *conn.Client, targets []view.OffTarget) error {
	screen := newScreen(a)
	defer screen.progress("")
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		status, err := c.Status(ctx)
		nodes, errNodes := c.Nodes(ctx)
		pilots, errPilots := c.Pilots(ctx)
		if err = cmp.Or(err, errNodes, errPilots); err != nil {
			return err
		}
		targets = slices.DeleteFunc(targets, func(t view.OffTarget) bool {
			if t.Pilot != nil {
				return pilots[*t.Pilot-1].GivenBack
			}
			return !slices.ContainsFunc(nodes, func(n view.Node) bool { return n.Handle == t.Handle && n.State != "gone" })
		})
		if len(targets) == 0 {
			return nil
		}
		if !status.Running {
			return fmt.Errorf("the server is down, and %s yet to go: `muster up` carries on", text.Count(len(targets), "pilot"))
		}
		screen.warn(status.Warnings)
		screen.progress(fmt.Sprintf("waiting for %s", text.Count(len(targets), "pilot")))
		time.Sleep(pause)
	}
}
