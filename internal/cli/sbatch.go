package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/frontend/compat/slurm"
	"github.com/muster-hpc/muster/internal/node/batchscript"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) sbatchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sbatch [--workspace DIR] [OPTIONS] SCRIPT [ARGUMENTS]",
		Short: "Queue a Slurm batch script on the server, as sbatch does",
		Long: `Queue a Slurm batch script on the server, as sbatch does.

It reads the script's #SBATCH lines, and prints an id for squeue and the others under muster as-slurm.`,
		Example: "  muster sbatch --array 1-100 job.sh",
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		path, arguments := cutWorkspace(arguments)
		if slices.Equal(arguments, []string{"--help"}) || slices.Equal(arguments, []string{"-h"}) {
			return command.Help()
		}
		c, err := conn.Open(cmp.Or(path, a.lookAlikes.Workspace()))
		if err != nil {
			return err
		}
		defer c.Close()
		call := slurm.Call{Name: "sbatch", Client: c, Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
		if c.Dir.Is(a.lookAlikes.Workspace()) {
			call.Folder = a.lookAlikes
		}
		return exitError{code: call.Run(command.Context(), arguments)}
	}
	return withOwnFlags(command, slurm.SbatchHelp())
}

// cutWorkspace takes muster's own flag from the front.
func cutWorkspace(arguments []string) (path string, rest []string) {
	if len(arguments) > 1 && arguments[0] == "--workspace" {
		return arguments[1], arguments[2:]
	}
	if len(arguments) > 0 && strings.HasPrefix(arguments[0], "--workspace=") {
		return strings.TrimPrefix(arguments[0], "--workspace="), arguments[1:]
	}
	return "", arguments
}

// runLookAlike is the binary under the name of one of Slurm's commands.
func runLookAlike(name string, folder batchscript.Folder, arguments []string) int {
	origin.Command = name
	call := slurm.Call{Name: name, Folder: folder, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if path := folder.Workspace(); path != "" {
		call.Client = conn.New(workspace.Dir(path))
		defer call.Client.Close()
	}
	return call.Run(context.Background(), arguments)
}
