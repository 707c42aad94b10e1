package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
)

func (a *app) whyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "why JOB[.INDEX]",
		Short:   "Say why a job or task waits, or how it failed",
		Example: "  muster why last\n  muster why 7.12",
		Args:    needs("a job or a task", 1, 1),
	}
	asJSON := jsonFlag(command)
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		explanation, err := c.Why(ctx, arguments[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, secret.MaskFields(explanation))
		}
		_, err = io.WriteString(a.stdout, describeExplanation(explanation, true))
		return err
	})
	return command
}
