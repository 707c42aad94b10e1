package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const poolAddExample = "  muster pool add gpu --on slurm --cpus 16 --gpus 4 --time 12h --max-pilots 8" +
	" -- --partition=gpu"

func (a *app) poolCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pool",
		Short:   "Add or change a pool, which submits pilots when tasks wait",
		Long:    "Add or change a pool, which submits pilots when tasks wait. `muster pools` lists them.",
		Example: poolAddExample,
		Args:    subcommandOnly("`muster pools` lists them"),
		RunE:    showHelp,
	}
	command.AddCommand(a.poolAddCommand(), a.poolSetCommand(), a.poolRemoveCommand(),
		a.poolPauseCommand(), a.poolResumeCommand())
	return command
}

func (a *app) poolAddCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "add NAME --on SYSTEM [flags] [-- the batch system's own arguments]",
		Short: "Add a pool, or those of a file",
		Long: `Add a pool, or those of a file.

With -f, it adds the pools that you name, or else all of the file's. Flags override the file.
A pool that is there already gets the file's settings.`,
		Example: poolAddExample + "\n  muster pool add -f site.toml\n  muster pool add -f site.toml gpu --max-pilots 2",
	}
	settings := addPoolSettings(command)
	command.Flags().StringVarP(&settings.file, "file", "f", "", "read pools from a TOML `FILE`")
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
		if settings.file != "" {
			return a.addPoolFile(ctx, c, settings, arguments)
		}
		pool, err := settings.applyAll(view.PoolSpec{Name: arguments[0]}, arguments)
		if err != nil {
			return err
		}
		if settings.dryRun {
			return a.previewPool(c.Dir, pool)
		}
		if err := c.AddPool(ctx, pool); err != nil {
			return err
		}
		a.sayIfFewCPUs(pool)
		return nil
	})
	return command
}

func (a *app) sayIfFewCPUs(pool *pb.PoolSpec) {
	mayAskForCPUs := pool.Resources.MilliCpus > 0 || len(pool.NativeArguments) > 0
	if !mayAskForCPUs && systems.Allocates(pool.System) {
		a.say("with no --cpus, each node gets the batch system's default, which at many sites is one CPU")
	}
}

// poolSetCommand leaves queued pilots alone, as their place in the queue may have taken hours.
func (a *app) poolSetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "set NAME [flags] [-- the batch system's own arguments]",
		Short:   "Change a pool's settings, for the pilots to come",
		Example: "  muster pool set gpu --max-pilots 16",
	}
	settings := addPoolSettings(command)
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
		old, err := c.Pool(ctx, arguments[0])
		if err != nil {
			return err
		}
		if session.UsesAllHosts(old.PoolSpec) {
			// It goes back to the default, so that it also uses all of any other hosts that it is given.
			old.MaxPilots = 0
		}
		pool, err := settings.applyAll(old.PoolSpec, arguments)
		if err != nil {
			return err
		}
		if settings.dryRun {
			return a.previewPool(c.Dir, pool)
		}
		if err := c.SetPool(ctx, pool); err != nil {
			return err
		}
		changed, err := c.Pool(ctx, pool.Name)
		if err != nil {
			return err
		}
		a.sayIfQueued(changed)
		return nil
	})
	return command
}

// sayIfQueued is for a pool whose settings have changed.
func (a *app) sayIfQueued(pool view.Pool) {
	if pool.PilotsQueued > 0 {
		a.say("pilots that were queued before keep their settings; "+
			"to replace all of the pool's, run `muster off -c 'pool == %q'`", pool.Name)
	}
}

func (a *app) poolRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Short:   "Remove a pool, and give its pilots back once their tasks end",
		Example: "  muster pool rm gpu",
		Args:    needs("a pool", 1, 1),
		RunE: a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
			return c.RemovePool(ctx, arguments[0])
		}),
	}
}

func (a *app) poolPauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pause NAME",
		Short:   "Stop a pool from submitting pilots",
		Example: "  muster pool pause gpu",
		Args:    needs("a pool", 1, 1),
		RunE: a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
			return session.SetPaused(ctx, c, arguments[0], true)
		}),
	}
}

func (a *app) poolResumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME",
		Short:   "Let a pool submit pilots again, at once even after failures",
		Example: "  muster pool resume gpu",
		Args:    needs("a pool", 1, 1),
		RunE: a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
			return session.SetPaused(ctx, c, arguments[0], false)
		}),
	}
}

// previewPool is --dry-run.
func (a *app) previewPool(dir workspace.Dir, pool *pb.PoolSpec) error {
	preview, err := pilot.Preview(dir, pool)
	if err != nil {
		return usage(err)
	}
	_, err = io.WriteString(a.stdout, preview)
	return err
}
