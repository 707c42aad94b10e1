package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cancel JOB[.INDEX]...", Short: "Cancel jobs or tasks, and what depends on them", SuggestFor: []string{"kill", "stop", "rm"},
		Example: "  muster cancel last\n  muster cancel 7.12", Args: needs("a job", 1, -1),
		RunE: a.withHistory(a.changeEach((*conn.Client).Cancel, "cancelled", func(view.Job) {})),
	}
}

func (a *app) retryCommand() *cobra.Command {
	return &cobra.Command{
		Use: "retry JOB[.INDEX]...", Short: "Run again what failed or was cancelled",
		Example: "  muster retry last && muster wait last", Args: needs("a job", 1, -1),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
			err := a.changeEach((*conn.Client).Retry, "will run again", a.noteStillCancelled)(ctx, c, names)
			if errors.Is(err, conn.ErrNoServer) {
				return fmt.Errorf("%w\nAdd --here to that, to run the tasks on this machine or allocation", err)
			}
			return err
		}),
	}
}

func (a *app) changeEach(change func(*conn.Client, context.Context, string) (int64, error), outcome string, note func(view.Job)) action {
	return func(ctx context.Context, c *conn.Client, names []string) error {
		targets, err := resolve(ctx, c, names)
		if err != nil {
			return err
		}
		for _, target := range targets {
			tasks, err := change(c, ctx, target)
			if err != nil {
				return err
			}
			a.say("job %s: %s %s", target, text.Count(tasks, "task"), outcome)
		}
		// Tasks that wait again may have nowhere to run.
		for update := range c.Watch(ctx, targets[len(targets)-1], conn.WatchOptions{}) {
			note(update.Job)
			newScreen(a).warn(update.Warnings)
			break
		}
		return nil
	}
}

// resolve names jobs by number. A mistyped one is refused before anything is done to the others.
func resolve(ctx context.Context, c *conn.Client, names []string) (targets []string, _ error) {
	for _, name := range names {
		for update, err := range c.Watch(ctx, name, conn.WatchOptions{}) {
			if err != nil {
				return nil, err
			}
			targets = append(targets, update.Target)
			break
		}
	}
	return targets, nil
}
