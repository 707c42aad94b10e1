package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// reachTimeout bounds the counting of what comes after changed tasks.
const reachTimeout = 5 * time.Second

// A change is what cancel or retry does to the tasks that the user names.
type change struct {
	constraint
	// prepare takes "" for no constraint.
	prepare func(c *conn.Client, target, constraint string) conn.Change
	// note, unless it is nil, is given each answer.
	note    func(*pb.ChangeResponse)
	verb    string
	outcome string
}

func cancelChange() *change {
	cancel := func(_ *conn.Client, target, constraint string) conn.Change { return conn.CancelOf(target, constraint) }
	return &change{prepare: cancel, verb: "cancel", outcome: "cancelled"}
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
	var made []madeChange
	for _, target := range targets {
		prepared := ch.prepare(c, target, ch.expression)
		answer, err := c.Make(ctx, prepared)
		if err != nil {
			return conn.Update{}, err
		}
		if ch.note != nil {
			ch.note(answer)
		}
		a.say("%s", ch.describe(ctx, c, target, answer.Tasks))
		made = append(made, madeChange{prepared, answer, target})
	}
	// The changes have been made, so a failure to look at the result does not fail the command.
	a.sayReach(ctx, c, made, ch.outcome)
	last, _ := c.Current(ctx, targets[len(targets)-1])
	return last, nil
}

type madeChange struct {
	conn.Change
	answer *pb.ChangeResponse
	target string
}

// sayReach counts what comes after the changed tasks. That takes a reading of the journal for each change.
func (a *app) sayReach(ctx context.Context, c *conn.Client, made []madeChange, outcome string) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	for _, m := range made {
		reach, err := c.ReachOf(ctx, m.Change, m.answer)
		if err != nil {
			a.say("what comes after %s has not been counted: `muster jobs` shows how it stands", m.target)
		} else if reach.Later > 0 {
			a.say("after %s, in %s: %s %s too", m.target, reach.Where(), text.Count(reach.Later, "task"), outcome)
		}
	}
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
