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
		Use:   "report [DIR] -o FILE.html",
		Short: "Write one page on where the time went",
		Long: `Write one HTML file with the timeline, utilisation, where the time went, and asked against used
CPUs and memory. DIR is a record or a workspace; without it, the workspace is taken.`,
		Example: "  muster report -o run.html\n  muster report campaign -o campaign.html",
		Args:    optionalArgument,
	}
	file := command.Flags().StringP("output", "o", "", "the `FILE` to write; - is standard output")
	reportWorkspace := a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		exported, err := export(ctx, c)
		if err != nil {
			return err
		}
		return a.writeReport(*file, string(c.Dir), exported)
	})
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if *file == "" {
			return usagef("name the file to write with -o")
		}
		if len(arguments) == 0 {
			return reportWorkspace(command, nil)
		}
		dir := arguments[0]
		switch {
		case record.IsIn(dir):
			return a.reportRecord(*file, dir)
		case workspace.Dir(dir).Exists():
			a.workspaceFlag = dir
			return reportWorkspace(command, nil)
		}
		return usagef("%s is neither a workspace nor a record of muster's, which has a %s", dir, record.ManifestFile)
	}
	return command
}

func (a *app) reportRecord(file, dir string) error {
	read, err := record.Read(dir)
	if err != nil {
		return usage(err)
	}
	a.warn(read.Warnings)
	absolute, _ := filepath.Abs(dir)
	return a.writeReport(file, absolute, read)
}

// writeReport takes the page's title from the name of the folder that the record came from.
func (a *app) writeReport(file, dir string, r *record.Record) error {
	var page bytes.Buffer
	if err := report.Write(&page, filepath.Base(dir), r); err != nil {
		return err
	}
	if file == "-" {
		_, err := page.WriteTo(a.stdout)
		return err
	}
	return usage(os.WriteFile(file, page.Bytes(), 0o666))
}
