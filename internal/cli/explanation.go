package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/terminal"
	"github.com/muster-hpc/muster/internal/base/text"
)

// stderrLines is how much of a failed task's standard error is shown.
const stderrLines = 5

// describeExplanation masks secrets. withStderr matters only for a single task: a job's failures always show theirs.
func describeExplanation(e view.Explanation, withStderr bool) string {
	e = secret.MaskFields(e)
	var o outline
	if e.Task != nil {
		o.addTask(*e.Task)
	} else {
		o.addJob(e.Job)
	}
	for _, reason := range e.Reasons {
		o.add(1, "%s", reason)
	}
	for _, failure := range e.Failures {
		if e.Task == nil {
			o.addFailure(failure)
		} else if withStderr {
			o.addLastLines(1, failure.Examples[0].Stderr, stderrLines)
		}
	}
	return o.String()
}

// An outline is text whose lines are indented, and safe to print whatever went into them.
type outline struct{ strings.Builder }

// add indents any further lines of the text by one more step.
func (o *outline) add(depth int, format string, arguments ...any) {
	for i, line := range printableLines(fmt.Sprintf(format, arguments...)) {
		o.WriteString(strings.Repeat("  ", depth+min(i, 1)) + line + "\n")
	}
}

// addLastLines quotes the end of what a task has written.
func (o *outline) addLastLines(depth int, output string, count int) {
	for _, line := range terminal.LastLines(output, count) {
		o.add(depth, "| %s", text.Shorten(line, 300))
	}
}

func (o *outline) addJob(job view.Job) {
	heading := jobTitle(job) + ": " + describeCounts(job.Counts)
	if job.Started != nil && job.Finished != nil {
		heading += " in " + elapsed(job.Started, job.Finished)
	}
	o.add(0, "%s", heading)
}

func (o *outline) addTask(task view.Task) {
	switch {
	case !task.State.Finished():
		o.add(0, "%s is %s", taskTitle(task), task.State)
	case task.Reason != "":
		o.add(0, "%s %s: %s", taskTitle(task), task.State, task.Reason)
	default:
		o.add(0, "%s %s", taskTitle(task), task.State)
	}
	if task.Attempts == 0 {
		return
	}
	for i, attempt := range append(task.Earlier, task.Attempt) {
		line := describeAttempt(attempt)
		isRepeated := i < len(task.Earlier) || task.State == view.Waiting
		if isRepeated {
			line += ", " + cmp.Or(attempt.Reason, "succeeded")
		}
		o.add(1, "attempt %d: %s", i+1, line)
	}
}

// describeAttempt leaves out what has not been measured.
func describeAttempt(attempt view.Attempt) string {
	line := "on " + nodesOf(attempt)
	if took := elapsed(attempt.Started, attempt.Finished); took != "" {
		line += ", " + took
	}
	if cpuTime := formatSeconds(attempt.CPUSeconds); cpuTime != "" {
		line += ", CPU time " + cpuTime
	}
	if memory := peakMemory(attempt); memory != "" {
		line += ", peak memory " + memory
	}
	return line
}

func (o *outline) addFailure(failure view.Failure) {
	depth := 1
	if failure.Count > 1 {
		heading := fmt.Sprintf("%s failed: %s", text.Count(failure.Count, "task"), failure.Indices)
		if caveat := view.Caveat(failure); caveat != "" {
			heading += " (" + caveat + ")"
		}
		o.add(depth, "%s", heading)
		depth++
	}
	for _, example := range failure.Examples {
		reason := cmp.Or(example.Reason, failure.Reason)
		o.add(depth, "%s on %s: %s", taskTitle(example.Task), nodesOf(example.Attempt), reason)
		o.addLastLines(depth+1, example.Stderr, stderrLines)
	}
}
