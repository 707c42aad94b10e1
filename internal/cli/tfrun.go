package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/compat/tfrun"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// withOwnFlags makes a command read its arguments as another tool does. flags lists them for its help.
func withOwnFlags(command *cobra.Command, flags string) *cobra.Command {
	command.DisableFlagParsing, command.DisableFlagsInUseLine = true, true
	command.SetHelpFunc(func(*cobra.Command, []string) {
		_, _ = fmt.Fprintf(command.OutOrStdout(), "%s\n\nUsage:\n  %s\n\nExamples:\n%s\n\n%s", command.Long, command.UseLine(), command.Example, flags)
	})
	return command
}

func (a *app) tfrunCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "tfrun -w N -s N [flags] [--] COMMAND...", Short: "Run TensorFlow workers and parameter servers, as tfmesos's tfrun does",
		Long: `Run TensorFlow workers and parameter servers, as tfmesos's tfrun does.

It runs on Mesos if a master is named, and else wherever muster run does.
The command is run by sh, with {ps_hosts}, {worker_hosts}, {job_name} and {task_index} filled in.
The servers are stopped when all workers have succeeded.`,
		Example: "  muster tfrun -w 2 -s 1 -- python train.py --ps_hosts {ps_hosts} --worker_hosts {worker_hosts} \\\n" +
			"      --job_name {job_name} --task_index {task_index}",
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		asked, err := tfrun.Parse(arguments)
		if errors.Is(err, tfrun.ErrHelp) {
			return command.Help()
		}
		if err != nil {
			return usagef("%w\nSee `muster tfrun --help`", err)
		}
		a.warn(asked.Warnings)
		a.workspaceFlag = cmp.Or(asked.Workspace, a.workspaceFlag)
		r := &run{app: a, job: &pb.SubmitRequest{Spec: asked.Job}, here: asked.Here, pilots: asked.Pilots}
		r.printer.label = byMember(true)
		r.printer.route = func(piece view.Output, usual *stream) *stream {
			switch {
			case !piece.Stderr && asked.Prints(piece.Member):
				return usual
			case asked.Verbose:
				return &r.printer.streams[1]
			}
			return nil
		}
		return r.execute(command.Context())
	}
	return withOwnFlags(command, "Flags:\n"+tfrun.Flags)
}
