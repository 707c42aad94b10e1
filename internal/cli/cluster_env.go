package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

func (a *app) clusterEnvCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "env NAME",
		Short:   "Print the variables that lead a program on this host to a cluster",
		Example: `  eval "$(muster cluster env spark)" && pyspark`,
		Args:    needs("a cluster", 1, 1),
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		env, err := c.ClusterEnv(ctx, arguments[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, taskenv.Parse(env))
		}
		_, err = a.stdout.WriteString(text.Exports(env))
		return err
	})
	return command
}
