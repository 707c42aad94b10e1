// Package cli is the muster command, with a file for each subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/frontend/compat/radical"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Exit codes. A command that a signal ends exits with 128 plus the signal.
const (
	exitTasksFailed = 1
	exitUsage       = 2
	exitTimeout     = 124
	exitInternal    = 125
)

// exitError ends the command with a code. cause is nil if all has been said.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

func exitOf(err error) exitError {
	exit, explicit := errors.AsType[exitError](err)
	switch {
	case err == nil || explicit:
		return exit
	case errors.Is(err, conn.ErrInvalid):
		return exitError{exitUsage, err}
	}
	return exitError{exitInternal, err}
}

func usage(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}

func usagef(format string, arguments ...any) error { return usage(fmt.Errorf(format, arguments...)) }

// app is what all commands share.
type app struct {
	workspaceFlag  string
	stdin          io.Reader
	stdout, stderr *os.File
	// parsed is set once the command line has been accepted, so that earlier errors count as bad usage.
	parsed bool
}

// Main runs a command line, and returns the exit code. The first word is the name under which the binary was called.
func Main(words []string) int {
	arguments := words[1:]
	switch name := filepath.Base(words[0]); name {
	case agent.RshProgram:
		return agent.Rsh(words)
	case agent.RankProgram:
		return agent.Rank(words)
	case "tfrun", "sm_cluster", "glidein_off":
		arguments = append([]string{name}, arguments...)
	case radical.Program:
		arguments = append([]string{"replay"}, arguments...)
	}
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := a.rootCommand()
	root.SetArgs(arguments)
	command, err := root.ExecuteContextC(context.Background())
	if err != nil && !a.parsed {
		err = usagef("%s\nSee `%s --help`", strings.TrimSpace(err.Error()), command.CommandPath())
	}
	exit := exitOf(err)
	if exit.cause != nil {
		a.say("%v", exit.cause)
	}
	return exit.code
}

// Commands returns all commands, for their help texts.
func Commands() *cobra.Command { return (&app{}).rootCommand() }

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "muster",
		Short: "Turn an allocation, or this machine, into your own cluster",
		Example: `  muster run --array 1-1000 -- echo task {index}
  muster up && muster pool add cpu --on slurm --cpus 32 --time 4h`,
		Version:       version(),
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(command *cobra.Command, _ []string) { a.parsed, origin.Command = true, command.CommandPath() },
	}
	root.SetFlagErrorFunc(suggestFlag)
	root.PersistentFlags().StringVar(&a.workspaceFlag, "workspace", "", "the workspace's `DIR` (default: $MUSTER_WORKSPACE, else ~/.muster/default)")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Work:", []*cobra.Command{
			a.runCommand(), a.submitCommand(), a.waitCommand(), a.cancelCommand(), a.retryCommand(), a.forgetCommand(),
			a.logsCommand(), a.whyCommand(), a.jobsCommand(), a.tasksCommand(), a.statusCommand(), a.monitorCommand(),
		}},
		{"Machines:", []*cobra.Command{
			a.upCommand(), a.downCommand(), a.agentCommand(), a.poolCommand(), a.poolsCommand(), a.pilotsCommand(), a.nodesCommand(),
			a.drainCommand(), a.undrainCommand(), a.offCommand(),
		}},
		{"Clusters:", []*cobra.Command{a.clusterCommand(), a.clustersCommand()}},
		{"Records:", []*cobra.Command{a.recordCommand(), a.replayCommand(), a.reportCommand()}},
		{"In place of other tools, also through a link of the same name:", []*cobra.Command{
			a.tfrunCommand(), a.smClusterCommand(), a.glideinOffCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(a.versionCommand(), a.serverProcessCommand(), pilotProcessCommand(), agentProcessCommand(), clusterProcessCommand())
	root.AddCommand(a.doctorCommand(), a.bridgeProcessCommand(), a.poolPreviewProcessCommand())
	guardFlags(root)
	return root
}

func guardFlags(command *cobra.Command) {
	flagguard.Guard(command.Flags())
	flagguard.Guard(command.PersistentFlags())
	for _, below := range command.Commands() {
		guardFlags(below)
	}
}

// needs accepts least to most arguments, where most < 0 is any number, and names what is wanted otherwise.
func needs(what string, least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, arguments []string) error {
		if len(arguments) < least {
			return fmt.Errorf("name %s", what)
		}
		if most >= 0 && len(arguments) > most {
			return fmt.Errorf("unexpected argument %q", arguments[most])
		}
		return nil
	}
}

var noArguments = needs("", 0, 0)

func subcommandOnly(hint string) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) == 0 {
			return nil
		}
		var names []string
		for _, sub := range command.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("after %q comes one of %s, not %q; %s", command.Name(), strings.Join(names, ", "), arguments[0], hint)
	}
}

// message formats a note for standard error, with any further lines indented.
func message(format string, arguments ...any) string {
	return "muster: " + strings.Join(printableLines(fmt.Sprintf(format, arguments...)), "\n    ") + "\n"
}

func (a *app) say(format string, arguments ...any) {
	_, _ = io.WriteString(a.stderr, message(format, arguments...))
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.say("warning: %s", secret.Mask(warning))
	}
}

func (a *app) workspace() (dir workspace.Dir, named bool, err error) {
	dir, named, err = workspace.Choose(a.workspaceFlag)
	return dir, named, usage(err)
}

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
		dir, named, err := a.workspace()
		switch newest, found := workspace.NewestRun(); {
		case err != nil || named || !found:
		case !dir.Exists():
			a.say("using the newest run's workspace, %s", newest)
			a.workspaceFlag = string(newest)
		case newest.Newer(dir):
			a.say("this is the default workspace; for the newest run, add --workspace %s", newest)
		}
		return a.withClient(do)(command, arguments)
	}
}

func (a *app) opener(here bool) session.Opener {
	return session.Opener{Workspace: a.workspaceFlag, Here: here, Say: a.say}
}
