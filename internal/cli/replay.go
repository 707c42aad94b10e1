package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/compat/radical"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// replaying is one `muster replay`.
type replaying struct {
	*app
	dir, pool                                   string
	rules                                       remap.Rules
	choice                                      replay.Choice
	dryRun, submitPilots, asJSON, here, restart bool
	nodes                                       []int
	cpus                                        float64

	plan *replay.Plan
	// session is nil for a record of muster's own.
	session *radical.Session
	// pools are those that --submit-pilots adds.
	pools []*pb.PoolSpec
}

func (a *app) replayCommand() *cobra.Command {
	r := &replaying{app: a}
	command := &cobra.Command{
		Use: "replay DIR", Short: "Run a record again, or simulate it on other nodes",
		Long: `Run a record again, muster's or RADICAL-Pilot's, and say how outcomes and times differ.

It runs where muster run would: on the workspace's server, in the allocation, or on this
machine. The same command takes up a replay that was interrupted.`,
		Example: `  muster replay campaign --dry-run
  muster replay campaign --failed --map /scratch/old=/data --pool cpu
  muster replay campaign --simulate --nodes 4,16,64`,
		Args: needs("", 0, 1),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&r.dir, "record", "r", "", "the record's `DIR`, in place of the argument (default: $"+radical.Variables[0]+")")
	flags.BoolVar(&r.dryRun, "dry-run", false, "check the record, print the plan and what is missing here, and run nothing")
	flags.BoolVar(&r.choice.Failed, "failed", false, "run only the tasks that failed, and those that they kept from running")
	flags.Var(flagguard.Keyed{Value: flagValue{"OLD=NEW", r.rules.Add}}, "map", "replace a path or a name in commands, variables and files; repeats")
	flags.StringVar(&r.pool, "pool", "", "run all on the workspace's pool of this `NAME`")
	flags.BoolVar(&r.submitPilots, "submit-pilots", false, "submit the recorded pilots to their batch system")
	flags.BoolVar(&r.here, "here", false, "use all of this machine, even if it may be a login node")
	flags.BoolVar(&r.restart, "restart", false, "start anew, even if the same replay was interrupted")
	flags.BoolVar(&r.choice.Simulated, "simulate", false, "work out makespan, utilisation and core-hours from the recorded times, and run nothing")
	flags.Var(flagguard.Repeating{Value: flagValue{"N,...", r.addNodes}}, "nodes",
		"with --simulate: how many nodes; several give a table (default: as recorded)")
	flags.Var(into("N", &r.cpus, option.ParseCPUs), "cpus", "CPUs of each node, for --simulate, or for RADICAL-Pilot's pilots")
	flags.BoolVar(&r.asJSON, "json", false, "print the result as JSON, and the rest to standard error")
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if err := cmp.Or(r.chooseDir(arguments), r.checkFlags()); err != nil {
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

func (r *replaying) chooseDir(arguments []string) error {
	if len(arguments) > 0 && r.dir != "" {
		return errors.New("name the record once: as the argument, or with -r")
	}
	r.dir = cmp.Or(strings.Join(arguments, ""), r.dir)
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

func (r *replaying) checkFlags() error {
	switch simulated := r.choice.Simulated; {
	case simulated && (r.dryRun || r.submitPilots || r.pool != ""):
		return errors.New("--simulate runs nothing, so it takes no --dry-run, --submit-pilots or --pool")
	case r.submitPilots && r.pool != "":
		return errors.New("--submit-pilots and --pool both say where to run: choose one")
	case !simulated && (r.nodes != nil || r.cpus != 0 && !r.submitPilots):
		return errors.New("--nodes and --cpus describe a simulation: add --simulate")
	}
	return nil
}

// load reads and checks all, so that nothing runs of a record that is at fault.
func (r *replaying) load() (err error) {
	source, err := r.read()
	if err != nil {
		return err
	}
	r.warn(source.Warnings)
	if !source.HasOutcomes() && (r.choice.Failed || r.choice.Simulated) {
		return fmt.Errorf("%s has no outcomes or times: replay it once, and then `muster record` that", r.dir)
	}
	if r.plan = replay.NewPlan(source, r.choice); r.session == nil {
		err = r.plan.Move(&r.rules)
	}
	if err == nil && r.submitPilots {
		err = r.loadPools()
	}
	if err == nil && !r.choice.Simulated {
		err = r.plan.CheckValues()
	}
	if err != nil {
		return err
	}
	for _, note := range r.plan.Notes {
		r.say("%s", note)
	}
	return r.checkRules(source)
}

// checkRules refuses a mistyped path, which would leave tasks to write over the record's own results.
func (r *replaying) checkRules(source *record.Record) error {
	if r.choice.Failed && r.session == nil {
		// A rule may be for tasks that have succeeded.
		_ = replay.NewPlan(source, replay.Choice{}).Move(&r.rules)
	}
	for _, old := range r.rules.Unused() {
		if filepath.IsAbs(old) && !r.dryRun && !r.choice.Simulated {
			return fmt.Errorf("--map finds no %s in the record, so nothing would move: correct it, or leave it out", old)
		}
		r.say("warning: --map finds no %s in what is replayed", old)
	}
	return nil
}

func (r *replaying) read() (*record.Record, error) {
	if record.IsIn(r.dir) {
		return record.Read(r.dir)
	}
	if workspace.Dir(r.dir).Exists() {
		return nil, fmt.Errorf("%s is a workspace: make a record of it with `muster record DIR --workspace %[1]s`", r.dir)
	}
	dir, err := radical.Find(r.dir)
	if err == nil {
		r.session, err = radical.Read(dir, &r.rules)
	}
	if err != nil {
		return nil, err
	}
	return r.session.Record, nil
}

func (r *replaying) loadPools() (err error) {
	if r.pools = replay.RecordedPools(r.plan.Record); r.session != nil {
		r.pools, err = r.session.Pools(units.Whole(units.ToMilli(r.cpus)))
	}
	if err == nil && len(r.pools) == 0 {
		err = fmt.Errorf("%s has no pilots to submit: leave out --submit-pilots, or add a pool and name it with --pool", r.dir)
	}
	return cmp.Or(err, replay.MovePools(r.pools, &r.rules))
}

// print writes lines for people. They are the result, unless that is JSON.
func (r *replaying) print(s *screen, lines ...string) {
	if all := strings.Join(printableLines(strings.Join(lines, "\n")), "\n") + "\n"; r.asJSON {
		s.note(all)
	} else {
		_ = s.writeResult([]byte(all))
	}
}
