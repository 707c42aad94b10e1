package cli

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
)

// A changeFunc changes a target's tasks, and returns how many there were.
type changeFunc func(ctx context.Context, target string) (int64, error)

// changeEach changes the named jobs or tasks, and says of each how many tasks have had the outcome. It returns how
// the last one stands afterwards.
func (a *app) changeEach(ctx context.Context, c *conn.Client, names []string, change changeFunc, outcome string) (
	conn.Update, error,
) {
	// A mistyped name is refused before anything is done to the others.
	targets, err := c.Resolve(ctx, names)
	if err != nil {
		return conn.Update{}, err
	}
	for _, target := range targets {
		tasks, err := change(ctx, target)
		if err != nil {
			return conn.Update{}, err
		}
		a.say("job %s: %s %s", target, text.Count(tasks, "task"), outcome)
	}
	// The changes have been made, so a failure to look at the result does not fail the command.
	last, _ := c.Current(ctx, targets[len(targets)-1])
	return last, nil
}
