package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (a *app) poolCommand() *cobra.Command {
	const example = "  muster pool add gpu --on slurm --cpus 16 --gpus 4 --time 12h --max-pilots 8 -- --partition=gpu"
	command := &cobra.Command{
		Use: "pool", Short: "Add or change a pool, which submits pilots when tasks wait", Example: example,
		Long: "Add or change a pool, which submits pilots when tasks wait. `muster pools` lists them.",
		Args: subcommandOnly("`muster pools` lists them"), RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		a.poolSettingCommand("add NAME --on SYSTEM", "Add a pool", example, true),
		a.poolSettingCommand("set NAME", "Change a pool's settings, for the pilots to come", "  muster pool set gpu --max-pilots 16", false),
		&cobra.Command{
			Use: "rm NAME", Short: "Remove a pool, and give its pilots back once their tasks end", Example: "  muster pool rm gpu",
			Args: needs("a pool", 1, 1),
			RunE: a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
				return c.RemovePool(ctx, arguments[0])
			}),
		},
		a.pauseCommand("pause", "Stop a pool from submitting pilots", true),
		a.pauseCommand("resume", "Let a pool submit pilots again, at once even after failures", false),
	)
	return command
}

func poolFlags(pool *view.PoolSpec) *pflag.FlagSet {
	inSeconds := func(s string) (float64, error) {
		d, err := units.ParseTime(s)
		return d.Seconds(), err
	}
	flags := pflag.NewFlagSet("pool", pflag.ContinueOnError)
	flags.SortFlags = false
	asIs := func(s string) (string, error) { return s, nil }
	flags.Var(into("SYSTEM", &pool.System, asIs), "on", "the batch system: "+strings.Join(systems.Names(), ", "))
	flags.Var(into("N", &pool.Nodes, option.Count(1)), "nodes", "nodes of each pilot (default 1)")
	addNodeFlags(flags, &pool.Resources, &pool.Attributes, "(default: the batch system's)")
	flags.Var(into("TIME", &pool.TimeSeconds, inSeconds), "time", "the time limit of each pilot; required on a batch system")
	flags.Var(into("N", &pool.MinPilots, option.Count(0)), "min-pilots", "pilots to keep even with no work (default 0)")
	flags.Var(into("N", &pool.MaxPilots, option.Count(1)), "max-pilots", "the most pilots, queued and running (default 1; on ssh, all hosts)")
	flags.Var(into("TIME", &pool.IdleSeconds, func(s string) (float64, error) {
		idle, err := inSeconds(s)
		return max(idle, 1), err
	}), "idle", "give back a pilot that has had no work for this long (default 5m)")
	flags.Var(into("CMD", &pool.Setup, asIs), "setup", "run this in bash -l on each node first; tasks get the variables that it sets")
	flags.Var(into("CMD", &pool.Check, asIs), "check", "then run this; a node on which it fails takes no work")
	return flags
}

// poolSettingCommand makes add, or set, which starts from the pool's present settings.
func (a *app) poolSettingCommand(use, short, example string, adding bool) *cobra.Command {
	command := &cobra.Command{Use: use + " [flags] [-- the batch system's own arguments]", Short: short, Example: example}
	command.Args = func(command *cobra.Command, arguments []string) error {
		if dash := command.ArgsLenAtDash(); dash >= 0 {
			arguments = arguments[:dash]
		}
		return needs("a pool", 1, 1)(command, arguments)
	}
	// The flags are checked as they are parsed, and applied once the pool is at hand.
	var given [][2]string
	poolFlags(&view.PoolSpec{}).VisitAll(func(flag *pflag.Flag) {
		var noted pflag.Value = flagValue{flag.Value.Type(), func(value string) error {
			given = append(given, [2]string{flag.Name, value})
			return flag.Value.Set(value)
		}}
		if _, isKeyed := flag.Value.(flagguard.Keyed); isKeyed {
			noted = flagguard.Keyed{Value: noted}
		}
		command.Flags().Var(noted, flag.Name, flag.Usage)
	})
	command.Flags().SortFlags = false
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			return fmt.Errorf("%w\nThe batch system's own flags go after --", suggestFlag(command, err))
		}
		return err
	})
	dryRun := command.Flags().Bool("dry-run", false, "print how a pilot would be submitted, and change nothing")
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) (err error) {
		pool := view.PoolSpec{Name: arguments[0]}
		if !adding {
			if pool, err = findPool(ctx, c, pool.Name); err != nil {
				return err
			}
		}
		// A pool that uses all its hosts goes on doing so.
		if pool.MaxPilots == len(systems.Hosts(&pb.PoolSpec{System: pool.System, NativeArguments: text.Bytes(pool.NativeArguments)})) {
			pool.MaxPilots = 0
		}
		flags := poolFlags(&pool)
		for _, flag := range given {
			err = errors.Join(err, flags.Set(flag[0], flag[1]))
		}
		if command.ArgsLenAtDash() >= 0 {
			pool.NativeArguments = arguments[1:]
			err = errors.Join(err, checkNative(pool.NativeArguments))
		}
		switch {
		case err != nil:
			return err
		case pool.System == "":
			return usagef("name the batch system with --on: %s", strings.Join(systems.Names(), ", "))
		}
		encoded, err := session.EncodePool(pool)
		switch {
		case err != nil:
			return err
		case *dryRun:
			return a.previewPool(c.Dir, encoded)
		case adding:
			return a.addPool(ctx, c, encoded)
		}
		return a.changePool(ctx, c, encoded)
	})
	return command
}

// changePool leaves queued pilots alone, as their place in the queue may have taken hours.
func (a *app) changePool(ctx context.Context, c *conn.Client, pool *pb.PoolSpec) error {
	if err := c.SetPool(ctx, pool); err != nil {
		return err
	}
	pools, err := c.Pools(ctx)
	for _, p := range pools {
		if p.Name == pool.Name && p.PilotsQueued > 0 {
			a.say("pilots that were queued before keep their settings; to replace all of the pool's, run `muster off -c 'pool == %q'`", p.Name)
		}
	}
	return err
}

// checkNative refuses flags that no batch system has, and that would otherwise fail only with the first pilot.
func checkNative(native []string) error {
	for _, word := range native {
		name, _, _ := strings.Cut(word, "=")
		if slices.Contains([]string{"--cpus", "--min-pilots", "--max-pilots", "--idle", "--setup"}, name) {
			return usagef("%s is a flag of muster's, but after -- it would go to the batch system: put it before that", name)
		}
	}
	return nil
}

func (a *app) addPool(ctx context.Context, c *conn.Client, pool *pb.PoolSpec) error {
	err := c.AddPool(ctx, pool)
	if err == nil && pool.Resources.MilliCpus == 0 && len(pool.NativeArguments) == 0 && systems.Allocates(pool.System) {
		a.say("with no --cpus, each node gets the batch system's default, which may be one CPU")
	}
	return err
}

func (a *app) pauseCommand(verb, short string, paused bool) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: short, Example: fmt.Sprintf("  muster pool %s gpu", verb), Args: needs("a pool", 1, 1),
		RunE: a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
			pool, err := findPool(ctx, c, arguments[0])
			if err != nil {
				return err
			}
			pool.Paused = paused
			encoded, err := session.EncodePool(pool)
			if err != nil {
				return err
			}
			return c.SetPool(ctx, encoded)
		}),
	}
}

func findPool(ctx context.Context, c *conn.Client, name string) (view.PoolSpec, error) {
	pools, err := c.Pools(ctx)
	if err != nil {
		return view.PoolSpec{}, err
	}
	var names []string
	for _, pool := range pools {
		if names = append(names, pool.Name); pool.Name == name {
			return pool.PoolSpec, nil
		}
	}
	return view.PoolSpec{}, usagef("there is no pool %q%s", name, cmp.Or(text.Suggest(name, names), ": `muster pools` lists them"))
}
