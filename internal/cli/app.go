package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/node/batchscript"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// app is what all commands share.
type app struct {
	workspaceFlag  string
	stdin          io.Reader
	stdout, stderr *os.File
	// lookAlikes is set under `muster as-slurm`, and inside a batch script.
	lookAlikes batchscript.Folder
	// parsed is set once the command line has been accepted, so that earlier errors count as bad usage.
	parsed bool
}

// message formats a note for standard error, with any further lines indented.
func message(format string, arguments ...any) string {
	return "muster: " + strings.Join(printableLines(fmt.Sprintf(format, arguments...)), "\n    ") + "\n"
}

// say prints a message on standard error.
func (a *app) say(format string, arguments ...any) {
	_, _ = io.WriteString(a.stderr, message(format, arguments...))
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.say("warning: %s", secret.Mask(warning))
	}
}

// workspace returns the chosen one, and whether the user has named it.
func (a *app) workspace() (dir workspace.Dir, named bool, err error) {
	dir, named, err = workspace.Choose(a.workspaceFlag)
	return dir, named, usage(err)
}

// An action is the body of a command that works on a workspace.
type action func(ctx context.Context, c *conn.Client, arguments []string) error

// withClient runs an action on the chosen workspace.
func (a *app) withClient(do action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		c, err := conn.Open(a.workspaceFlag)
		if err != nil {
			return err
		}
		defer c.Close()
		return do(command.Context(), c, arguments)
	}
}

// withHistory is withClient, except that with no workspace named and no default one it takes the newest run's.
func (a *app) withHistory(do action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		a.considerNewestRun()
		return a.withClient(do)(command, arguments)
	}
}

func (a *app) considerNewestRun() {
	dir, named, err := a.workspace()
	if err != nil || named {
		return
	}
	newest, found := workspace.NewestRun()
	if !found {
		return
	}
	if !dir.Exists() {
		a.say("using the newest run's workspace, %s", newest)
		a.workspaceFlag = string(newest)
	} else if newest.Newer(dir) {
		a.say("this is the default workspace; for the newest run, add --workspace %s", newest)
	}
}

// opener is for commands that may need a server of their own. here is the --here flag.
func (a *app) opener(here bool) session.Opener {
	return session.Opener{Workspace: a.workspaceFlag, Here: here, Say: a.say}
}
