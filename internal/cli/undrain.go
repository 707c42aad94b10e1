package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
)

func (a *app) undrainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "undrain [NODE...] [flags]",
		Short:   "Let drained nodes take tasks again",
		Example: `  muster undrain -c 'state == "drained"'`,
	}
	selection := selectionFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, names []string) error {
		selection.Nodes = names
		undrained, warnings, err := c.Undrain(ctx, *selection)
		if err != nil {
			return err
		}
		a.warn(warnings)
		if len(undrained) == 0 {
			a.say("there is nothing to undrain")
			return nil
		}
		a.say("undrained %s", describeNodes(undrained))
		return nil
	})
	return command
}
