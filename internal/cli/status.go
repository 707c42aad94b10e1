package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "status",
		Short:   "Sum up the workspace",
		Example: "  muster status --json",
		Args:    noArguments,
	}
	asJSON := jsonFlag(command)
	watch := command.Flags().Bool("watch", false,
		"keep it up to date, with the rate and the unfinished jobs, until Ctrl-C")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		if *watch {
			return a.watchStatus(ctx, c, *asJSON)
		}
		status, err := session.StatusOf(ctx, c)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, status)
		}
		_, err = io.WriteString(a.stdout, describeStatus(status))
		return err
	})
	return command
}

func describeStatus(s view.Status) string {
	dir := workspace.Dir(s.Workspace)
	var out strings.Builder
	line := func(label, value string) { out.WriteString(statusLine(label, value)) }
	if dir.Exists() {
		line("workspace", s.Workspace)
	} else {
		line("workspace", s.Workspace+", which does not exist")
	}
	server := "down; " + dir.Command("up") + " starts it"
	if s.Running {
		server = fmt.Sprintf("up, process %d on %s", s.PID, s.Host)
	}
	if s.Temporary {
		server += ", for one `muster run`"
	}
	line("server", server)
	line("jobs", text.Number(s.Jobs))
	line("tasks", describeCounts(s.Tasks))
	inUse := fmt.Sprintf("%g of %g CPUs", s.CPUsUsed, s.CPUs)
	if s.GPUs > 0 {
		inUse += fmt.Sprintf(" and %g of %g GPUs", s.GPUsUsed, s.GPUs)
	}
	line("nodes", fmt.Sprintf("%s, with %s in use", text.Number(s.Nodes), inUse))
	line("pilots", fmt.Sprintf("%d running, %d queued; %s", s.PilotsRunning, s.PilotsQueued, text.Count(s.Pools, "pool")))
	for _, warning := range s.Warnings {
		line("warning", warning)
	}
	return out.String()
}

func statusLine(label, value string) string {
	return fmt.Sprintf("%-10s %s\n", label, strings.Join(printableLines(value), "\n           "))
}
