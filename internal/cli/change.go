package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
)

// A change is what cancel or retry does to the tasks that the user names.
type change struct {
	constraint
	// apply changes a target's tasks, and returns how many there were. Its constraint is "" for none.
	apply   func(ctx context.Context, c *conn.Client, target, constraint string) (int64, error)
	verb    string
	outcome string
}

func cancelChange() *change {
	cancel := func(ctx context.Context, c *conn.Client, target, constraint string) (int64, error) {
		if constraint == "" {
			return c.Cancel(ctx, target)
		}
		return c.CancelWhere(ctx, target, constraint)
	}
	return &change{apply: cancel, verb: "cancel", outcome: "cancelled"}
}

// addTo adds -c to a command, and returns that.
func (ch *change) addTo(command *cobra.Command) *cobra.Command {
	ch.addFlag(command, ch.verb+" only the tasks for which this ClassAd expression holds")
	return command
}

// changeEach changes the named jobs or tasks, and says of each how many tasks have had the outcome. It returns how
// the last one stands afterwards.
func (a *app) changeEach(ctx context.Context, c *conn.Client, names []string, ch *change) (conn.Update, error) {
	// A mistyped name is refused before anything is done to the others.
	targets, err := c.Resolve(ctx, names)
	if err != nil {
		return conn.Update{}, err
	}
	if err := checkConstraint(ctx, c, targets, ch.filter); err != nil {
		return conn.Update{}, err
	}
	for _, target := range targets {
		tasks, err := ch.apply(ctx, c, target, ch.expression)
		if err != nil {
			return conn.Update{}, err
		}
		a.say("%s", ch.describe(ctx, c, target, tasks))
	}
	// The changes have been made, so a failure to look at the result does not fail the command.
	last, _ := c.Current(ctx, targets[len(targets)-1])
	return last, nil
}

// checkConstraint accepts a nil filter.
func checkConstraint(ctx context.Context, c *conn.Client, targets []string, filter *attribute.Filter) error {
	if filter == nil {
		return nil
	}
	for _, target := range targets {
		_, columns, err := c.Columns(ctx, target)
		if err != nil {
			return err
		}
		if err := taskfilter.New(filter, columns).Check(); err != nil {
			job, _, _ := strings.Cut(target, ".")
			return usagef("job %s: %w", job, err)
		}
	}
	return nil
}

// describe takes a target that names its job by number.
func (ch *change) describe(ctx context.Context, c *conn.Client, target string, tasks int64) string {
	if !strings.Contains(target, ".") {
		return fmt.Sprintf("job %s: %s %s", target, text.Count(tasks, "task"), ch.outcome)
	}
	explanation, _ := c.Why(ctx, target)
	switch {
	case explanation.Task == nil:
		return fmt.Sprintf("tasks %s: %s %s", target, text.Number(tasks), ch.outcome)
	case tasks == 0 && ch.verb == "retry" && explanation.Task.State == view.Succeeded:
		return fmt.Sprintf("task %s has succeeded: add --succeeded to run it again", target)
	case tasks == 0:
		return fmt.Sprintf("task %s (%s): nothing to %s", target, explanation.Task.State, ch.verb)
	case tasks == 1:
		return fmt.Sprintf("task %s %s", target, ch.outcome)
	}
	return fmt.Sprintf("task %s %s, and %s with it", target, ch.outcome, text.Count(tasks-1, "other task"))
}
