package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/frontend/compat/radical"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/node/batchscript"
)

// Main runs a command line, and returns the exit code. The first word is the name under which the binary was called.
func Main(words []string) int {
	arguments := words[1:]
	name := filepath.Base(words[0])
	lookAlikes := batchscript.FindFolder(words[0])
	if slices.Contains(batchscript.Commands, name) {
		return runLookAlike(name, lookAlikes, arguments)
	}
	switch name {
	case spec.ScriptProgram:
		return batchscript.Main(words)
	case agent.RshProgram:
		return agent.Rsh(words)
	case agent.RankProgram:
		return agent.Rank(words)
	case "tfrun", "sm_cluster", "glidein_off":
		arguments = append([]string{name}, arguments...)
	case radical.Program:
		arguments = append([]string{"replay"}, arguments...)
	}
	lookAlikes.Leave()
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, lookAlikes: lookAlikes}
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
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(command *cobra.Command, _ []string) {
			a.parsed = true
			origin.Command = command.CommandPath()
		},
	}
	root.SetFlagErrorFunc(suggestFlag)
	root.PersistentFlags().StringVar(&a.workspaceFlag, "workspace", "",
		"the workspace's `DIR` (default: $MUSTER_WORKSPACE, else ~/.muster/default)")

	addGroup(root, "Work:",
		a.runCommand(), a.submitCommand(), a.waitCommand(), a.cancelCommand(), a.retryCommand(), a.forgetCommand(),
		a.logsCommand(), a.whyCommand(), a.showCommand(), a.shellCommand(), a.jobsCommand(), a.tasksCommand(),
		a.usageCommand(), a.statusCommand(), a.monitorCommand())
	addGroup(root, "Machines:",
		a.upCommand(), a.downCommand(), a.agentCommand(), a.poolCommand(), a.poolsCommand(), a.pilotsCommand(),
		a.nodesCommand(), a.drainCommand(), a.undrainCommand(), a.offCommand())
	addGroup(root, "Clusters:", a.clusterCommand(), a.clustersCommand())
	addGroup(root, "Records:", a.recordCommand(), a.replayCommand(), a.reportCommand())
	addGroup(root, "For what was written for Slurm:", a.asSlurmCommand(), a.sbatchCommand())
	addGroup(root, "In place of other tools, also through a link of the same name:",
		a.tfrunCommand(), a.smClusterCommand(), a.glideinOffCommand())
	root.AddCommand(a.versionCommand(), a.doctorCommand())
	// These are hidden.
	root.AddCommand(a.serverProcessCommand(), pilotProcessCommand(), agentProcessCommand(), clusterProcessCommand(),
		a.bridgeProcessCommand(), a.poolPreviewProcessCommand())

	guardFlags(root)
	return root
}

// addGroup adds commands under a title of their own in the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// guardFlags makes a command, and all below it, refuse a flag that is given twice.
func guardFlags(command *cobra.Command) {
	flagguard.Guard(command.Flags())
	flagguard.Guard(command.PersistentFlags())
	for _, below := range command.Commands() {
		guardFlags(below)
	}
}
