package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
)

// mostColumns is how many of the tasks' own a table has room for.
const mostColumns = 10

var taskStates = []view.State{view.Waiting, view.Running, view.Succeeded, view.Failed, view.Cancelled}

func (a *app) tasksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "tasks JOB[.RANGES]",
		Short:   "List a job's tasks",
		Example: "  muster tasks last --state failed\n  muster tasks 7.1-100 -c 'rate < 0.1' --csv",
		Args:    needs("a job", 1, 1),
	}
	listing := a.listFlags(command, "task")
	var states []view.State
	addStates := func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			if !slices.Contains(taskStates, view.State(name)) {
				return fmt.Errorf("choose from %v", taskStates)
			}
			states = append(states, view.State(name))
		}
		return nil
	}
	command.Flags().Var(repeating("STATE,...", addStates), "state", "list only tasks in these states")
	asCSV := command.Flags().Bool("csv", false, "print CSV, with all the tasks' columns")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		if *asCSV && *listing.asJSON {
			return usagef("--csv and --json cannot be combined: choose one")
		}
		target, columns, err := c.Columns(ctx, arguments[0])
		if err != nil {
			return err
		}
		show := func(tasks iter.Seq2[view.Task, error]) error {
			if *asCSV {
				return printTasksCSV(a.stdout, tasks, columns)
			}
			return listing.printTasks(tasks, columns)
		}
		return listWith(listing, c.Tasks(ctx, target, states...), listing.taskAttributes(columns), show)
	})
	return command
}

// taskAttributes returns nil if there is no filter.
func (l *listing) taskAttributes(columns []string) func(view.Task) classad.Ad {
	if l.filter == nil {
		return nil
	}
	filter := taskfilter.New(l.filter, columns)
	// It is no error here, as scripts from before columns could be asked for mean the attribute.
	if err := filter.Ambiguity(); err != nil {
		l.say("%s; this list goes by the first", err)
	}
	return filter.Ad
}

// printTasks heads each column with its name in an expression.
func (l *listing) printTasks(tasks iter.Seq2[view.Task, error], columns []string) error {
	shown := columns[:min(len(columns), mostColumns)]
	if len(shown) < len(columns) && !*l.asJSON {
		l.say("these are the first %d of %d columns: --csv and --json have all", len(shown), len(columns))
	}
	headings := "INDEX STATE EXIT ATTEMPTS NODE TIME CPU MEMORY ITEM "
	for _, column := range shown {
		headings += cmp.Or(text.Printable(taskfilter.Name(column, columns)), "-") + " "
	}
	return printList(l.app, *l.asJSON, tasks, headings+"REASON", func(t view.Task) []any { return taskRow(t, shown) })
}

func taskRow(t view.Task, columns []string) []any {
	row := []any{
		t.Index, t.State, unlessNil(t.ExitCode), t.Attempts, nodesOf(t.Attempt), elapsed(t.Started, t.Finished),
		formatSeconds(t.CPUSeconds), peakMemory(t.Attempt), text.Shorten(cmp.Or(t.Name, t.Item), 60),
	}
	for _, column := range columns {
		row = append(row, text.Shorten(t.Columns[column], 30))
	}
	return append(row, reasonCell(t))
}

// reasonCell also has the alternative, which few jobs would fill a column with.
func reasonCell(t view.Task) string {
	reason := oneLine(t.Reason)
	if t.Alternative == nil {
		return reason
	}
	return strings.TrimSpace(fmt.Sprintf("%s (alternative %d)", reason, *t.Alternative))
}
