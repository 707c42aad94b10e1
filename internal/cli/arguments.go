package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// anyNumber, as the most that needs accepts, sets no limit.
const anyNumber = -1

// needs accepts least to most arguments. what names them, for the message when there are too few.
func needs(what string, least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, arguments []string) error {
		if len(arguments) < least {
			return fmt.Errorf("name %s", what)
		}
		if most != anyNumber && len(arguments) > most {
			return fmt.Errorf("unexpected argument %q", arguments[most])
		}
		return nil
	}
}

var (
	noArguments      = needs("", 0, 0)
	optionalArgument = needs("", 0, 1)
)

// subcommandOnly refuses a word that is not one of the command's subcommands, and ends its message with the hint.
func subcommandOnly(hint string) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) == 0 {
			return nil
		}
		var names []string
		for _, sub := range command.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("after %q comes one of %s, not %q; %s",
			command.Name(), strings.Join(names, ", "), arguments[0], hint)
	}
}

func showHelp(command *cobra.Command, _ []string) error { return command.Help() }

// withOwnFlags makes a command read its arguments as another tool does. flags lists them for its help.
func withOwnFlags(command *cobra.Command, flags string) *cobra.Command {
	command.DisableFlagParsing = true
	command.DisableFlagsInUseLine = true
	command.SetHelpFunc(func(*cobra.Command, []string) {
		_, _ = fmt.Fprintf(command.OutOrStdout(), "%s\n\nUsage:\n  %s\n\nExamples:\n%s\n\n%s",
			command.Long, command.UseLine(), command.Example, flags)
	})
	return command
}
