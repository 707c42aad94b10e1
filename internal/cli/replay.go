package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/compat/radical"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A replayer is one `muster replay`: its flags, and the record once that is loaded. It then runs the record
// (replay_run.go), simulates it (replay_simulate.go) or prints its plan (replay_plan.go).
type replayer struct {
	*app
	dir, pool                                   string
	rules                                       remap.Rules
	choice                                      replay.Choice
	dryRun, submitPilots, asJSON, here, restart bool
	nodes                                       []int
	cpus                                        float64

	plan *replay.Plan
	// radical is what RADICAL-Pilot has recorded. It is nil for a record of muster's own.
	radical *radical.Session
	// pools are those that --submit-pilots adds.
	pools []*pb.PoolSpec
}

func (a *app) replayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay DIR",
		Short: "Run a record again, or simulate it on other nodes",
		Long: `Run a record again, muster's or RADICAL-Pilot's, and say how outcomes and times differ.

It runs where muster run would: on the workspace's server, in the allocation, or on this
machine. The same command takes up a replay that was interrupted.`,
		Example: `  muster replay campaign --dry-run
  muster replay campaign --failed --map /scratch/old=/data --pool cpu
  muster replay campaign --simulate --nodes 4,16,64`,
		Args: optionalArgument,
	}
	r := &replayer{app: a}
	r.addFlags(command.Flags())
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if err := r.chooseDir(arguments); err != nil {
			return usage(err)
		}
		if err := r.checkFlags(); err != nil {
			return usage(err)
		}
		if err := r.load(); err != nil {
			return usage(err)
		}
		switch {
		case r.choice.Simulated:
			return r.simulate()
		case r.dryRun:
			return r.printPlan(command.Context())
		}
		return r.run(command.Context())
	}
	return command
}

func (r *replayer) addFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVarP(&r.dir, "record", "r", "",
		"the record's `DIR`, in place of the argument (default: $"+radical.Variables[0]+")")
	flags.BoolVar(&r.dryRun, "dry-run", false,
		"check the record, print the plan and what is missing here, and run nothing")
	flags.BoolVar(&r.choice.Failed, "failed", false,
		"run only the tasks that failed, and those that they kept from running")
	flags.Var(keyed("OLD=NEW", r.rules.Add), "map", "replace a path or a name in commands, variables and files; repeats")
	flags.StringVar(&r.pool, "pool", "", "run all on the workspace's pool of this `NAME`")
	flags.BoolVar(&r.submitPilots, "submit-pilots", false, "submit the recorded pilots to their batch system")
	flags.BoolVar(&r.here, "here", false, hereHelp)
	flags.BoolVar(&r.restart, "restart", false, "start anew, even if the same replay was interrupted")
	flags.BoolVar(&r.choice.Simulated, "simulate", false,
		"work out makespan, utilisation and core-hours from the recorded times, and run nothing")
	flags.Var(repeating("N,...", r.addNodeCounts), "nodes",
		"with --simulate: how many nodes; several give a table (default: as recorded)")
	flags.Var(into("N", &r.cpus, option.ParseCPUs), "cpus",
		"CPUs of each node, for --simulate, or for RADICAL-Pilot's pilots")
	flags.BoolVar(&r.asJSON, "json", false, "print the result as JSON, and the rest to standard error")
}

// chooseDir takes the record's folder from the argument, from -r, or else from RADICAL-Pilot's variables.
func (r *replayer) chooseDir(arguments []string) error {
	if len(arguments) > 0 {
		if r.dir != "" {
			return errors.New("name the record once: as the argument, or with -r")
		}
		r.dir = arguments[0]
	}
	for _, name := range radical.Variables {
		r.dir = cmp.Or(r.dir, os.Getenv(name))
		// A task that uses RADICAL-Pilot would write into the record.
		_ = os.Unsetenv(name)
	}
	if r.dir == "" {
		return errors.New("name a record's folder, which `muster record` makes")
	}
	return nil
}

func (r *replayer) checkFlags() error {
	describesRun := r.dryRun || r.submitPilots || r.pool != ""
	describesSimulation := r.nodes != nil || r.cpus != 0 && !r.submitPilots
	switch {
	case r.choice.Simulated && describesRun:
		return errors.New("--simulate runs nothing, so it takes no --dry-run, --submit-pilots or --pool")
	case r.submitPilots && r.pool != "":
		return errors.New("--submit-pilots and --pool both say where to run: choose one")
	case !r.choice.Simulated && describesSimulation:
		return errors.New("--nodes and --cpus describe a simulation: add --simulate")
	}
	return nil
}

// load reads and checks the whole record, so that nothing runs of one that is at fault.
func (r *replayer) load() error {
	source, err := r.read()
	if err != nil {
		return err
	}
	r.warn(source.Warnings)
	needsOutcomes := r.choice.Failed || r.choice.Simulated
	if needsOutcomes && !source.HasOutcomes() {
		return fmt.Errorf("%s has no outcomes or times: replay it once, and then `muster record` that", r.dir)
	}
	r.plan = replay.NewPlan(source, r.choice)
	// RADICAL-Pilot's records have --map applied as they are read.
	if r.radical == nil {
		if err := r.plan.Move(&r.rules); err != nil {
			return err
		}
	}
	if r.submitPilots {
		if err := r.loadPools(); err != nil {
			return err
		}
	}
	if !r.choice.Simulated {
		if err := r.plan.CheckValues(); err != nil {
			return err
		}
	}
	for _, note := range r.plan.Notes {
		r.say("%s", note)
	}
	return r.checkRules(source)
}

func (r *replayer) read() (*record.Record, error) {
	if record.IsIn(r.dir) {
		return record.Read(r.dir)
	}
	if workspace.Dir(r.dir).Exists() {
		return nil, fmt.Errorf("%s is a workspace: make a record of it with `muster record DIR --workspace %[1]s`", r.dir)
	}
	dir, err := radical.Find(r.dir)
	if err != nil {
		return nil, err
	}
	r.radical, err = radical.Read(dir, &r.rules)
	if err != nil {
		return nil, err
	}
	return r.radical.Record, nil
}

func (r *replayer) loadPools() (err error) {
	if r.radical == nil {
		r.pools = replay.RecordedPools(r.plan.Record)
	} else {
		r.pools, err = r.radical.Pools(units.Whole(units.ToMilli(r.cpus)))
	}
	if err != nil {
		return err
	}
	if len(r.pools) == 0 {
		return fmt.Errorf("%s has no pilots to submit: leave out --submit-pilots, or add a pool and name it with --pool",
			r.dir)
	}
	return replay.MovePools(r.pools, &r.rules)
}

// checkRules refuses a mistyped path in --map, which would leave tasks to write over the record's own results.
func (r *replayer) checkRules(source *record.Record) error {
	if r.choice.Failed && r.radical == nil {
		// A rule may be for tasks that have succeeded. This marks those rules as used.
		_ = replay.NewPlan(source, replay.Choice{}).Move(&r.rules)
	}
	willRun := !r.dryRun && !r.choice.Simulated
	for _, old := range r.rules.Unused() {
		if willRun && filepath.IsAbs(old) {
			return fmt.Errorf("--map finds no %s in the record, so nothing would move: correct it, or leave it out", old)
		}
		r.say("warning: --map finds no %s in what is replayed", old)
	}
	return nil
}

// print writes lines for people: to standard output, unless that is kept for JSON.
func (r *replayer) print(s *screen, lines ...string) {
	printable := strings.Join(printableLines(strings.Join(lines, "\n")), "\n") + "\n"
	if r.asJSON {
		s.note(printable)
	} else {
		_ = s.writeStdout([]byte(printable))
	}
}
