package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// csvFields are named as in JSON. The tasks' columns follow them.
const csvFields = "job index name item state exit_code attempts " +
	"node started finished cpu_seconds peak_memory_mib reason"

func csvRow(t view.Task) []string {
	return []string{
		strconv.Itoa(t.Job), fmt.Sprint(t.Index), t.Name, t.Item, string(t.State), fmt.Sprint(unlessNil(t.ExitCode)),
		strconv.Itoa(t.Attempts), t.Node, csvTime(t.Started), csvTime(t.Finished),
		csvNumber(&t.CPUSeconds), csvNumber(t.PeakMemoryMiB), t.Reason,
	}
}

func csvTime(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

func csvNumber(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

func printTasksCSV(out io.Writer, tasks iter.Seq2[view.Task, error], columns []string) error {
	table := csv.NewWriter(out)
	headings := strings.Fields(csvFields)
	for _, column := range columns {
		if name := taskfilter.Name(column, columns); name != placeholder.Canonical(column) {
			column = name
		}
		headings = append(headings, column)
	}
	if err := table.Write(view.All(headings, noFormula)); err != nil {
		return err
	}
	for task, err := range tasks {
		if err != nil {
			return err
		}
		row := csvRow(task)
		for _, column := range columns {
			row = append(row, task.Columns[column])
		}
		if err := table.Write(view.All(row, noFormula)); err != nil {
			return err
		}
	}
	table.Flush()
	return table.Error()
}

// noFormula puts an apostrophe before text that a spreadsheet would evaluate.
func noFormula(cell string) string {
	bare := strings.TrimSpace(cell)
	if strings.IndexAny(bare, "=+-@") == 0 && !taskfilter.IsNumber(bare) {
		return "'" + cell
	}
	return cell
}
