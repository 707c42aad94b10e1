package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
)

const stderrLines = 5

func (a *app) whyCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "why JOB[.INDEX]", Short: "Say why a job or task waits, or how it failed",
		Example: "  muster why last\n  muster why 7.12", Args: needs("a job or a task", 1, 1),
	}
	asJSON := jsonFlag(command)
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		explanation, err := c.Why(ctx, arguments[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, secret.MaskFields(explanation))
		}
		_, err = io.WriteString(a.stdout, describeExplanation(explanation, true))
		return err
	})
	return command
}

func jobTitle(job view.Job) string {
	if job.Name == "" {
		return fmt.Sprintf("job %d", job.ID)
	}
	return fmt.Sprintf("job %d (%s)", job.ID, job.Name)
}

func taskTitle(task view.Task) string {
	title := fmt.Sprintf("task %d.%d", task.Job, task.Index)
	if label := strings.TrimSpace(task.Name + " " + task.Item); label != "" {
		title += " (" + text.Shorten(label, 80) + ")"
	}
	return title
}

func nodesOf(attempt view.Attempt) string {
	const most = 4
	if len(attempt.Nodes) > most {
		return fmt.Sprintf("%s+%d", strings.Join(attempt.Nodes[:most-1], ","), len(attempt.Nodes)-most+1)
	}
	return cmp.Or(strings.Join(attempt.Nodes, ","), attempt.Node)
}

// outline is text whose lines are indented, and safe to print whatever went into them.
type outline struct{ strings.Builder }

func (o *outline) add(depth int, format string, arguments ...any) {
	for i, line := range printableLines(fmt.Sprintf(format, arguments...)) {
		o.WriteString(strings.Repeat("  ", depth+min(i, 1)) + line + "\n")
	}
}

func (o *outline) addStderr(depth int, task view.FailedTask) {
	for _, line := range text.LastLines(task.Stderr, stderrLines) {
		o.add(depth, "| %s", text.Shorten(line, 300))
	}
}

func describeExplanation(e view.Explanation, withStderr bool) string {
	e = secret.MaskFields(e)
	var o outline
	if e.Task != nil {
		o.addTask(*e.Task)
	} else {
		o.add(0, "%s: %s%s", jobTitle(e.Job), describeCounts(e.Job.Counts), describeSpeed(e.Job))
	}
	for _, reason := range e.Reasons {
		o.add(1, "%s", reason)
	}
	for _, failure := range e.Failures {
		if e.Task != nil && withStderr {
			o.addStderr(1, failure.Examples[0])
		} else if e.Task == nil {
			o.addFailure(failure)
		}
	}
	return o.String()
}

func describeSpeed(job view.Job) string {
	if job.Started == nil || job.Finished == nil {
		return ""
	}
	return " in " + elapsed(job.Started, job.Finished)
}

func (o *outline) addTask(task view.Task) {
	heading := fmt.Sprintf("%s %s", taskTitle(task), task.State)
	if !task.State.Finished() {
		heading = fmt.Sprintf("%s is %s", taskTitle(task), task.State)
	} else if task.Reason != "" {
		heading += ": " + task.Reason
	}
	o.add(0, "%s", heading)
	if task.Attempts == 0 {
		return
	}
	for i, attempt := range append(task.Earlier, task.Attempt) {
		facts := []string{"on " + nodesOf(attempt)}
		for _, fact := range [][2]string{
			{"", elapsed(attempt.Started, attempt.Finished)}, {"CPU time ", cpuTime(attempt)}, {"peak memory ", peakMemory(attempt)},
		} {
			if fact[1] != "" {
				facts = append(facts, fact[0]+fact[1])
			}
		}
		if i < len(task.Earlier) || task.State == view.Waiting {
			facts = append(facts, attempt.Reason)
		}
		o.add(1, "attempt %d: %s", i+1, strings.Join(facts, ", "))
	}
}

func (o *outline) addFailure(failure view.Failure) {
	if failure.Count > 1 {
		o.add(1, "%s failed: %s", text.Count(failure.Count, "task"), failure.Indices)
	}
	depth := int(min(failure.Count, 2))
	for _, example := range failure.Examples {
		o.add(depth, "%s on %s: %s", taskTitle(example.Task), nodesOf(example.Attempt), cmp.Or(example.Reason, failure.Reason))
		o.addStderr(depth+1, example)
	}
}
