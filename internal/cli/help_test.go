package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range visibleCommands(Commands()) {
		if command.Example == "" {
			t.Errorf("%s lacks an example", command.CommandPath())
		}
		if !strings.Contains(string(manual), command.CommandPath()) {
			t.Errorf("%s is not in the manual", command.CommandPath())
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !strings.Contains(string(manual), "--"+flag.Name) {
				t.Errorf("%s --%s is not in the manual", command.CommandPath(), flag.Name)
			}
		})
	}
}

// visibleCommands returns a command and all below it, except for hidden ones.
func visibleCommands(command *cobra.Command) []*cobra.Command {
	if command.Hidden {
		return nil
	}
	commands := []*cobra.Command{command}
	for _, below := range command.Commands() {
		commands = append(commands, visibleCommands(below)...)
	}
	return commands
}
