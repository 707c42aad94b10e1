package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
)

func (a *app) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "logs JOB[.INDEX]", Short: "Print what tasks wrote: each one's latest attempt, in index order",
		Example: "  muster logs last\n  muster logs 7.12 --stderr -f", Args: needs("a job or a task", 1, 1),
	}
	follow := command.Flags().BoolP("follow", "f", false, "print all attempts' output as it arrives, until the tasks have finished")
	stderr := command.Flags().Bool("stderr", false, "print standard error instead of standard output")
	label := command.Flags().Bool("label", false, "start each line with its task")
	command.RunE = a.withHistory(func(ctx context.Context, c *client.Client, arguments []string) error {
		screen := newScreen(a)
		printer := &printer{label: *label}
		if *stderr {
			printer.streams[1].write = screen.writeResult
		} else {
			printer.streams[0].write = screen.writeResult
		}
		if !*follow {
			return printer.printLogs(c.Logs(ctx, arguments[0], client.LogOptions{}))
		}
		for update, err := range c.Watch(ctx, arguments[0], client.WatchOptions{Output: true}) {
			if err == nil {
				screen.warn(update.Warnings)
				printer.inOrder = update.Job.Tasks == 1
				err = printer.print(update.Output)
			}
			if err != nil {
				return err
			}
		}
		return printer.finish()
	})
	return command
}
