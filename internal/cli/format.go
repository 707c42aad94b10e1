package cli

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

// printableLines splits text into lines that cannot drive a terminal.
func printableLines(s string) []string {
	lines := strings.Split(strings.TrimRight(s, "\n"), "\n")
	for i, line := range lines {
		lines[i] = text.Printable(strings.ReplaceAll(line, "\t", "    "))
	}
	return lines
}

// oneLine fits a message into a table.
func oneLine(s string) string { return strings.Join(text.LastLines(s, 100), " | ") }

func unlessNil[T any](value *T) any {
	if value == nil {
		return ""
	}
	return *value
}

func unlessZero(amount float64) any {
	if amount == 0 {
		return ""
	}
	return amount
}

// formatSize is "" for none.
func formatSize(mib int64) string {
	if mib == 0 {
		return ""
	}
	return units.FormatSize(mib)
}

// formatSeconds is "" for none.
func formatSeconds(seconds float64) string {
	if seconds == 0 {
		return ""
	}
	return units.FormatTime(time.Duration(seconds * float64(time.Second)))
}

// elapsed is "" before the start, and runs up to now before the end.
func elapsed(start, end *time.Time) string {
	switch {
	case start == nil:
		return ""
	case end == nil:
		return units.FormatTime(time.Since(*start))
	}
	return units.FormatTime(end.Sub(*start))
}

func peakMemory(attempt view.Attempt) string {
	if attempt.PeakMemoryMiB == nil {
		return ""
	}
	return formatSize(int64(math.Ceil(*attempt.PeakMemoryMiB)))
}

// nodesOf names an attempt's node, or the first few of a gang's.
func nodesOf(attempt view.Attempt) string {
	const most = 4
	if len(attempt.Nodes) > most {
		named := attempt.Nodes[:most-1]
		return fmt.Sprintf("%s+%d", strings.Join(named, ","), len(attempt.Nodes)-len(named))
	}
	return cmp.Or(strings.Join(attempt.Nodes, ","), attempt.Node)
}

func jobTitle(job view.Job) string {
	if job.Name == "" {
		return fmt.Sprintf("job %d", job.ID)
	}
	return fmt.Sprintf("job %d (%s)", job.ID, job.Name)
}

func taskTitle(task view.Task) string {
	title := fmt.Sprintf("task %d.%d", task.Job, task.Index)
	label := strings.TrimSpace(task.Name + " " + task.Item)
	// A name that is a key would only repeat a cell.
	if task.Columns != nil && strings.Contains(task.Item, task.Name) {
		label = task.Item
	}
	if label != "" {
		title += " (" + text.Shorten(label, 80) + ")"
	}
	return title
}

// describeCounts leaves out the states that no task is in.
func describeCounts(n view.Counts) string {
	var parts []string
	add := func(count int64, state view.State) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", text.Number(count), state))
		}
	}
	add(n.Succeeded, view.Succeeded)
	add(n.Failed, view.Failed)
	add(n.Cancelled, view.Cancelled)
	add(n.Running, view.Running)
	add(n.Waiting, view.Waiting)
	return cmp.Or(strings.Join(parts, ", "), "none")
}
