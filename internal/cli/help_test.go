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
	for commands := []*cobra.Command{(&app{}).rootCommand()}; len(commands) > 0; commands = commands[1:] {
		command := commands[0]
		if command.Hidden {
			continue
		}
		commands = append(commands, command.Commands()...)
		if command.Example == "" || !strings.Contains(string(manual), command.CommandPath()) {
			t.Errorf("%s lacks an example, or is not in the manual", command.CommandPath())
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !strings.Contains(string(manual), "--"+flag.Name) {
				t.Errorf("%s --%s is not in the manual", command.CommandPath(), flag.Name)
			}
		})
	}
}
