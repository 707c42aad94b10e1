package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
)

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:        "cancel JOB[.INDEX]...",
		Short:      "Cancel jobs or tasks, and what depends on them",
		SuggestFor: []string{"kill", "stop", "rm"},
		Example:    "  muster cancel last\n  muster cancel 7.12",
		Args:       needs("a job", 1, anyNumber),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
			last, err := a.changeEach(ctx, c, names, c.Cancel, "cancelled")
			newScreen(a).warn(last.Warnings)
			return err
		}),
	}
}
