package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/frontend/session"
)

func (a *app) clusterRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run FRAMEWORK [flags] [--] COMMAND...",
		Short: "Start a cluster, run a command against it, and stop it",
		Long: `Start a cluster, run a command against it, and stop it.

It runs wherever muster run does. The command runs on the head's node, and its exit code is passed on.`,
		Example: `  muster cluster run spark -- spark-submit job.py
  muster cluster run dask --workers 8 --cpus 4 -- python job.py
  muster cluster run ray --gpus 4 -- python tune.py`,
		Args: needs("a framework and a command", 2, anyNumber),
	}
	launch := &clusterLaunch{app: a}
	flags := command.Flags()
	launch.addFlags(flags)
	// Flags may stand on both sides of the framework, and end at the command's first word.
	flags.SetInterspersed(false)
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		if err := flags.Parse(arguments[1:]); err != nil {
			return usage(suggestFlag(command, err))
		}
		if help, _ := flags.GetBool("help"); help {
			return command.Help()
		}
		launch.request.Framework = arguments[0]
		launch.request.Driver = flags.Args()
		if len(launch.request.Driver) == 0 {
			return usagef("there is no command to run against the cluster: put it after --, or use `muster cluster start`")
		}
		return launch.execute(command.Context(), func(ctx context.Context) (*session.Session, error) {
			return a.opener(launch.here).Open(ctx, session.Needs{Pool: launch.request.Pool != ""})
		})
	}
	return command
}
