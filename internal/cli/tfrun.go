package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/compat/tfrun"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (a *app) tfrunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tfrun -w N -s N [flags] [--] COMMAND...",
		Short: "Run TensorFlow workers and parameter servers, as tfmesos's tfrun does",
		Long: `Run TensorFlow workers and parameter servers, as tfmesos's tfrun does.

It runs on Mesos if a master is named, and else wherever muster run does.
The command is run by sh, with {ps_hosts}, {worker_hosts}, {job_name} and {task_index} filled in.
The servers are stopped when all workers have succeeded.`,
		Example: `  muster tfrun -w 2 -s 1 -- python train.py --ps_hosts {ps_hosts} --worker_hosts {worker_hosts} \
      --job_name {job_name} --task_index {task_index}`,
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		invocation, err := tfrun.Parse(arguments)
		if errors.Is(err, tfrun.ErrHelp) {
			return command.Help()
		}
		if err != nil {
			return usagef("%w\nSee `muster tfrun --help`", err)
		}
		a.warn(invocation.Warnings)
		a.workspaceFlag = cmp.Or(invocation.Workspace, a.workspaceFlag)
		r := &run{app: a, request: &pb.SubmitRequest{Spec: invocation.Job}, here: invocation.Here, pilots: invocation.Pilots}
		r.printer.label = labelByMember(true)
		r.printer.route = func(piece view.Output, usual *stream) *stream {
			switch {
			case !piece.Stderr && invocation.Prints(piece.Member):
				return usual
			case invocation.Verbose:
				return &r.printer.stderr
			}
			return nil
		}
		return r.execute(command.Context())
	}
	return withOwnFlags(command, "Flags:\n"+tfrun.Flags)
}
