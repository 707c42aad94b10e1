package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/report"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "report [DIR] -o FILE.html", Short: "Write one page on where the time went",
		Long: `Write one HTML file with the timeline, utilisation, where the time went, and asked against used
CPUs and memory. DIR is a record or a workspace; without it, the workspace is taken.`,
		Example: "  muster report -o run.html\n  muster report campaign -o campaign.html", Args: needs("", 0, 1),
	}
	file := command.Flags().StringP("output", "o", "", "the `FILE` to write; - is standard output")
	write := func(title string, r *record.Record) error {
		var page bytes.Buffer
		if err := report.Write(&page, filepath.Base(title), r); err != nil {
			return err
		}
		if *file == "-" {
			_, err := page.WriteTo(a.stdout)
			return err
		}
		return usage(os.WriteFile(*file, page.Bytes(), 0o666))
	}
	ofWorkspace := a.withHistory(func(_ context.Context, c *conn.Client, _ []string) error {
		r, err := export(c)
		if err != nil {
			return err
		}
		return write(string(c.Dir), r)
	})
	command.RunE = func(command *cobra.Command, arguments []string) error {
		switch {
		case *file == "":
			return usagef("name the file to write with -o")
		case len(arguments) == 0:
			return ofWorkspace(command, nil)
		case !record.IsIn(arguments[0]) && workspace.Dir(arguments[0]).Exists():
			a.workspaceFlag = arguments[0]
			return ofWorkspace(command, nil)
		case !record.IsIn(arguments[0]):
			return usagef("%s is neither a workspace nor a record of muster's, which has a %s", arguments[0], record.ManifestFile)
		}
		r, err := record.Read(arguments[0])
		if err != nil {
			return usage(err)
		}
		a.warn(r.Warnings)
		title, _ := filepath.Abs(arguments[0])
		return write(title, r)
	}
	return command
}
