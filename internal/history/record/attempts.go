package record

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// attemptColumns are in such an order that no row ends in an empty cell, which editors would trim.
var attemptColumns = []string{
	"job", "task", "state", "exit_code", "reason", "nodes", "cpus", "cpu_seconds", "peak_kib", "start", "seconds",
	gpusColumn,
}

// gpusColumn may be missing.
const gpusColumn = "gpus"

func formatSeconds(d time.Duration) string { return strconv.FormatFloat(*inSeconds(d), 'f', -1, 64) }

// TaskName is a task's name within its job, or else its index. It has no key, since users edit a record's items.
func TaskName(layout *spec.Layout, slot uint32) string {
	if name := layout.IndexedName(slot); name != "" {
		return name
	}
	return strconv.FormatInt(layout.Index(slot), 10)
}

// writeAttempts leaves errors to out's Flush.
func (r *Record) writeAttempts(out *bufio.Writer) {
	row := appendRow(nil, attemptColumns...)
	_, _ = out.Write(row)
	for _, job := range r.Jobs {
		for _, a := range job.Attempts {
			row = appendAttempt(row[:0], job, a)
			_, _ = out.Write(row)
		}
	}
}

func appendAttempt(table []byte, job *Job, a Attempt) []byte {
	exitCode := ""
	if a.ExitCode >= 0 {
		exitCode = strconv.Itoa(int(a.ExitCode))
	}
	nodes := make([]string, len(a.Nodes))
	for i, node := range a.Nodes {
		nodes[i] = strconv.Itoa(int(node))
	}
	return appendRow(table,
		strconv.Itoa(job.ID),
		TaskName(job.Layout, a.Slot),
		string(a.State),
		exitCode,
		a.Reason,
		strings.Join(nodes, " "),
		units.FormatMilli(a.MilliCPUs),
		formatSeconds(a.CPUTime),
		strconv.FormatInt(a.PeakKiB, 10),
		formatSeconds(a.Start),
		formatSeconds(a.Duration),
		units.FormatMilli(a.MilliGPUs))
}

// attemptRow reads the cells of one row, and keeps the first fault.
type attemptRow struct {
	cells []string
	// places has each column's place among the cells.
	places map[string]int
	err    error
}

func (r *attemptRow) readHeading(cells []string) error {
	for _, column := range attemptColumns {
		place := slices.IndexFunc(cells, func(cell string) bool {
			return strings.EqualFold(strings.TrimSpace(cell), column)
		})
		if place < 0 && column != gpusColumn {
			return fmt.Errorf("the heading lacks the column %q: tabs separate the columns, with no quotes", column)
		}
		r.places[column] = place
	}
	return nil
}

func (r *attemptRow) cell(column string) string { return strings.TrimSpace(r.cells[r.places[column]]) }

func (r *attemptRow) wholeNumber(column, cell string, bits int) uint64 {
	n, err := strconv.ParseUint(cell, 10, bits)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %q is not a whole number in range", column, text.Shorten(cell, 40))
	}
	return n
}

func (r *attemptRow) number(column string, least float64) float64 {
	n, err := strconv.ParseFloat(r.cell(column), 64)
	inRange := n >= least && n <= maxSeconds
	if err != nil || !inRange {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %q is not a number in range", column, text.Shorten(r.cell(column), 40)))
		return 0
	}
	return n
}

func (r *attemptRow) time(column string, least float64) time.Duration {
	d, _ := fromSeconds(r.number(column, least))
	return d
}

var allStates = []State{Succeeded, Failed, Cancelled, Interrupted, Running}

func (r *attemptRow) attempt() Attempt {
	a := Attempt{
		ExitCode: -1,
		// A cell is a slice of its line, which would otherwise stay in memory.
		Reason:    strings.Clone(r.cell("reason")),
		MilliCPUs: units.ToMilli(r.number("cpus", 0)),
		PeakKiB:   int64(r.wholeNumber("peak_kib", r.cell("peak_kib"), 50)),
		CPUTime:   r.time("cpu_seconds", 0),
		// A node's clock may be behind the server's.
		Start:    r.time("start", -maxSeconds),
		Duration: r.time("seconds", 0),
	}
	if i := slices.Index(allStates, State(r.cell("state"))); i >= 0 {
		a.State = allStates[i]
	} else {
		r.err = fmt.Errorf("state: %q is not one of %v", text.Shorten(r.cell("state"), 40), allStates)
	}
	if code := r.cell("exit_code"); code != "" {
		a.ExitCode = int32(r.wholeNumber("exit_code", code, 15))
	}
	for node := range strings.FieldsSeq(r.cell("nodes")) {
		a.Nodes = append(a.Nodes, uint32(r.wholeNumber("nodes", node, 31)))
	}
	return a
}

func (r *attemptRow) gpus(job *Job, a Attempt) int64 {
	if r.places[gpusColumn] < 0 {
		return job.askedGPUs(a)
	}
	return units.ToMilli(r.number(gpusColumn, 0))
}

// taskFinder undoes TaskName.
type taskFinder struct {
	*Job
	groups map[string]int
}

func newTaskFinder(job *Job) taskFinder {
	f := taskFinder{job, make(map[string]int, len(job.Spec.Groups))}
	for number, group := range job.Spec.Groups {
		f.groups[group.Name] = number
	}
	return f
}

// find takes INDEX in a job whose group has no name, and otherwise NAME or NAME[INDEX].
func (f taskFinder) find(task string) (slot uint32, found bool) {
	name, digits, hasIndex := strings.Cut(strings.TrimSuffix(task, "]"), "[")
	if _, unnamed := f.groups[""]; unnamed {
		name = ""
		digits = task
		hasIndex = true
	}
	group, found := f.groups[name]
	if !found {
		return 0, false
	}
	// A cluster's workers come and go, and all count as its first.
	if f.Spec.Cluster != nil {
		return f.Layout.Span(group).Start, true
	}
	if !hasIndex {
		return f.Layout.Span(group).Start, spec.IsSingleTask(f.Spec.Groups[group])
	}
	index, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, false
	}
	span, found := f.Layout.FindIn(group, index)
	return span.Start, found
}

// readAttempts passes over the rows of tasks that have been edited away. It returns how many rows there are.
func (r *reader) readAttempts(file string, data []byte) (rows int, _ error) {
	finders := map[uint64]taskFinder{}
	for _, job := range r.Jobs {
		finders[uint64(job.ID)] = newTaskFinder(job)
	}
	row := &attemptRow{places: map[string]int{}}
	var skipped int
	var firstSkipped string
	err := r.readTable(file, data, row.readHeading, func(line int, cells []string) error {
		rows++
		row.cells = cells
		attempt := row.attempt()
		job, found := finders[row.wholeNumber("job", row.cell("job"), 31)]
		if found {
			attempt.Slot, found = job.find(row.cell("task"))
		}
		if found {
			attempt.MilliGPUs = row.gpus(job.Job, attempt)
			job.Attempts = append(job.Attempts, attempt)
			return row.err
		}
		if skipped == 0 {
			task := text.Shorten(row.cell("task"), 60)
			firstSkipped = fmt.Sprintf("%s:%d: job %s has no task %q", file, line, row.cell("job"), task)
		}
		skipped++
		return row.err
	})
	if skipped > 0 {
		warning := fmt.Sprintf("%s; passing over %s of that kind", firstSkipped, text.Count(skipped, "row"))
		r.Warnings = append(r.Warnings, warning)
	}
	for _, job := range r.Jobs {
		slices.SortStableFunc(job.Attempts, func(a, b Attempt) int { return cmp.Compare(a.Slot, b.Slot) })
	}
	return rows, err
}
