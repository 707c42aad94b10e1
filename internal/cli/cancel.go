package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
)

func (a *app) cancelCommand() *cobra.Command {
	cancel := cancelChange()
	return cancel.addTo(&cobra.Command{
		Use:        "cancel JOB[.RANGES]...",
		Short:      "Cancel jobs or tasks, and what depends on them",
		SuggestFor: []string{"kill", "stop", "rm"},
		Example:    "  muster cancel last\n  muster cancel 7.10-20,25\n  muster cancel 7 -c 'rate > 0.01'",
		Args:       needs("a job", 1, anyNumber),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, names []string) error {
			last, err := a.changeEach(ctx, c, names, cancel)
			newScreen(a).warn(last.Warnings)
			return err
		}),
	})
}
