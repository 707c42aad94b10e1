package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// poolFlags returns the flags that set the fields of a pool.
func poolFlags(pool *view.PoolSpec) *pflag.FlagSet {
	flags := pflag.NewFlagSet("pool", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Var(into("SYSTEM", &pool.System, parseString), "on", "the batch system: "+strings.Join(systems.Names(), ", "))
	flags.Var(into("N", &pool.Nodes, option.Count(1)), "nodes", "nodes of each pilot (default 1)")
	addNodeFlags(flags, &pool.Resources, &pool.Attributes, "(default: the batch system's)")
	flags.Var(into("TIME", &pool.TimeSeconds, parseSeconds), "time",
		"the time limit of each pilot; required on a batch system")
	flags.Var(into("N", &pool.MinPilots, option.Count(0)), "min-pilots", "pilots to keep even with no work (default 0)")
	flags.Var(into("N", &pool.MaxPilots, option.Count(1)), "max-pilots",
		"the most pilots, queued and running (default 1; on ssh, all hosts)")
	flags.Var(into("TIME", &pool.IdleSeconds, parseIdleSeconds), "idle",
		"give back a pilot that has had no work for this long (default 5m)")
	flags.Var(into("CMD", &pool.Setup, parseString), "setup",
		"run this in bash on each node first, after a login; tasks get the variables that it sets")
	flags.Var(into("CMD", &pool.Check, parseString), "check", "then run this; a node on which it fails takes no work")
	return flags
}

func parseSeconds(s string) (float64, error) {
	d, err := units.ParseTime(s)
	return d.Seconds(), err
}

// parseIdleSeconds returns at least a second, as 0 would mean the default.
func parseIdleSeconds(s string) (float64, error) {
	seconds, err := parseSeconds(s)
	return max(seconds, 1), err
}

// poolSettings is the command line of `pool add` or `pool set`. Its flags are checked as they are parsed, but applied
// only once the pool is at hand.
type poolSettings struct {
	command *cobra.Command
	// given has the name and the value of each flag.
	given  [][2]string
	dryRun bool
	// file is the -f of `pool add`.
	file string
}

func addPoolSettings(command *cobra.Command) *poolSettings {
	s := &poolSettings{command: command}
	flags := command.Flags()
	flags.SortFlags = false
	poolFlags(&view.PoolSpec{}).VisitAll(func(flag *pflag.Flag) { flags.Var(s.recording(flag), flag.Name, flag.Usage) })
	flags.BoolVar(&s.dryRun, "dry-run", false, "print how a pilot would be submitted, and change nothing")
	command.Args = func(command *cobra.Command, arguments []string) error {
		if s.file != "" {
			return nil
		}
		names, _ := s.split(arguments)
		return needs("a pool", 1, 1)(command, names)
	}
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if _, isUnknown := errors.AsType[*pflag.NotExistError](err); isUnknown {
			return fmt.Errorf("%w\nThe batch system's own flags go after --", suggestFlag(command, err))
		}
		return err
	})
	return s
}

// recording wraps a flag so that its values are kept in given.
func (s *poolSettings) recording(flag *pflag.Flag) pflag.Value {
	record := func(value string) error {
		s.given = append(s.given, [2]string{flag.Name, value})
		return flag.Value.Set(value)
	}
	if _, isKeyed := flag.Value.(flagguard.Keyed); isKeyed {
		return keyed(flag.Value.Type(), record)
	}
	return flagValue{flag.Value.Type(), record}
}

// split returns the arguments before --, and those after it.
func (s *poolSettings) split(arguments []string) (names, nativeArguments []string) {
	if dash := s.command.ArgsLenAtDash(); dash >= 0 {
		return arguments[:dash], arguments[dash:]
	}
	return arguments, nil
}

// applyAll is apply, and also replaces the batch system's arguments if there is a --.
func (s *poolSettings) applyAll(pool view.PoolSpec, arguments []string) (*pb.PoolSpec, error) {
	if s.command.ArgsLenAtDash() >= 0 {
		_, pool.NativeArguments = s.split(arguments)
		if err := checkNativeArguments(pool.NativeArguments); err != nil {
			return nil, err
		}
	}
	return s.apply(pool)
}

// apply returns the pool with the flags applied, and checked.
func (s *poolSettings) apply(pool view.PoolSpec) (*pb.PoolSpec, error) {
	if err := setFlags(poolFlags(&pool), s.given); err != nil {
		return nil, err
	}
	if pool.System == "" {
		return nil, usagef("name the batch system with --on: %s", strings.Join(systems.Names(), ", "))
	}
	return session.EncodePool(pool)
}

func checkNativeArguments(arguments []string) error {
	if flag := ownFlagAmong(arguments); flag != "" {
		return usagef("%s is a flag of muster's, but after -- it would go to the batch system: put it before that", flag)
	}
	return nil
}

// ownFlagAmong finds a flag that no batch system has, and that would otherwise fail only with the first pilot.
func ownFlagAmong(arguments []string) string {
	for _, word := range arguments {
		name, _, _ := strings.Cut(word, "=")
		switch name {
		case "--cpus", "--min-pilots", "--max-pilots", "--idle", "--setup":
			return name
		}
	}
	return ""
}
