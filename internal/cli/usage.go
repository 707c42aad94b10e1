package cli

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
)

func (a *app) usageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "usage [JOB...]",
		Short:   "Sum up the hours held, booked and used, and say what to ask for next time",
		Example: "  muster usage\n  muster usage sweep 7 --json",
	}
	asJSON := jsonFlag(command)
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, jobs []string) error {
		sums, err := c.Usage(ctx, jobs...)
		if err != nil {
			return err
		}
		sums = secret.MaskFields(sums)
		if *asJSON {
			return printJSON(a.stdout, sums)
		}
		if _, err := io.WriteString(a.stdout, describeUsage(sums)); err != nil {
			return err
		}
		a.noteGaps(sums)
		return nil
	})
	return command
}

func describeUsage(sums view.Usage) string {
	var jobs, pools [][]any
	for _, j := range sums.Jobs {
		jobs = append(jobs, costRows(j.Cost, j.Job, j.Name)...)
	}
	for _, p := range sums.Pools {
		pools = append(pools, append([]any{p.Pool, p.Attempts, "held"}, hourCells(p.Held)...))
		pools = append(pools, costRows(p.Cost, p.Pool)...)
	}
	var out strings.Builder
	addTable := func(headings string, rows [][]any) {
		if out.Len() > 0 {
			out.WriteString("\n")
		}
		// Writing to memory does not fail.
		_ = printTable(&out, itemsOf(rows), headings, func(row []any) []any { return row })
	}
	addTable("JOB NAME ATTEMPTS HOURS CORE GPU GiB", jobs)
	addTable("POOL ATTEMPTS HOURS CORE GPU GiB", pools)
	if len(sums.Advice) > 0 {
		addTable("JOB STEP SUCCEEDED NEXT-TIME", view.All(sums.Advice, adviceRow))
	}
	return out.String()
}

func costRows(cost view.Cost, names ...any) [][]any {
	row := func(kind string, hours view.Hours) []any {
		return append(append(append([]any{}, names...), cost.Attempts, kind), hourCells(hours)...)
	}
	return [][]any{row("booked", cost.Booked), row("used", cost.Used)}
}

func hourCells(hours view.Hours) []any {
	gpus := ""
	if hours.GPUs != nil {
		gpus = text.Hours(*hours.GPUs)
	}
	return []any{text.Hours(hours.Cores), gpus, text.Hours(hours.MemoryGiB)}
}

func adviceRow(advice view.Advice) []any {
	return []any{advice.Job, advice.Step, advice.Succeeded, view.AdviceFlags(advice)}
}

// noteGaps says why the sums may be further apart than the work was wasteful.
func (a *app) noteGaps(sums view.Usage) {
	var running int64
	for _, j := range sums.Jobs {
		running += j.Running
	}
	if running > 0 {
		a.say("what is used counts once an attempt has ended, so it lacks %s", text.Count(running, "running attempt"))
	}
	if sums.Forgotten > 0 {
		a.say("what was booked and used lacks %s", text.Count(sums.Forgotten, "forgotten job"))
	}
}
