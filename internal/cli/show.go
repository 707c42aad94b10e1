package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/terminal"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	// shownLines is how much of each stream of an attempt is shown.
	shownLines = 10
	// shownMembers is how many of a gang are shown, besides the one that has failed.
	shownMembers = 16
)

func (a *app) showCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "show JOB[.INDEX]",
		Short:   "Show what a task ran, where, with what, and how each attempt ended",
		Example: "  muster show 7.12\n  muster show last --json",
		Args:    needs("a task", 1, 1),
	}
	asJSON := jsonFlag(command)
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		details, err := c.Show(ctx, arguments[0])
		if err != nil {
			return err
		}
		details = secret.MaskFields(details)
		if *asJSON {
			return printJSON(a.stdout, details)
		}
		_, err = io.WriteString(a.stdout, describeDetails(details))
		return err
	})
	return command
}

func describeDetails(task view.TaskDetails) string {
	var o outline
	o.addTask(view.Task{
		Job: task.Job, Index: task.Index, Name: task.Name, Item: task.Item, State: task.State,
		Attempt: view.Attempt{Reason: task.Reason},
	})
	if task.Members == nil {
		o.addProcess(1, task.Process, view.Process{})
	}
	o.addPairs(1, "columns", task.Columns)
	o.addField(1, "requests", describeRequest(task.Request))
	o.addMembers(task)
	for _, attempt := range task.Attempts {
		o.addAttempt(task, attempt)
	}
	return o.String()
}

// addField leaves out one with no value.
func (o *outline) addField(depth int, name, value string) {
	if value != "" {
		o.add(depth, "%-9s %s", name, text.Printable(value))
	}
}

func (o *outline) addPairs(depth int, name string, pairs map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		o.addField(depth, name, key+"="+text.PasteJoin(pairs[key]))
		name = ""
	}
}

// addCommand indents no line of a script, which would change its here-documents.
func (o *outline) addCommand(depth int, command string) {
	if !strings.Contains(command, "\n") {
		o.addField(depth, "command", command)
		return
	}
	o.add(depth, "command")
	for line := range strings.SplitSeq(command, "\n") {
		o.WriteString(text.Printable(line) + "\n")
	}
}

// addProcess leaves out what the member before has too.
func (o *outline) addProcess(depth int, p, before view.Process) {
	addIfNew := func(name, value, previous string) {
		if value != previous {
			o.addField(depth, name, value)
		}
	}
	if p.Command != before.Command {
		o.addCommand(depth, p.Command)
	}
	addIfNew("folder", p.Folder, before.Folder)
	if !maps.Equal(p.Env, before.Env) {
		o.addPairs(depth, "env", p.Env)
	}
	addIfNew("image", p.Image, before.Image)
	addIfNew("stdout", p.Stdout, before.Stdout)
	addIfNew("stderr", p.Stderr, before.Stderr)
	if !slices.Equal(p.Creates, before.Creates) {
		for _, path := range p.Creates {
			o.addField(depth, "creates", path)
		}
	}
}

func (o *outline) addMembers(task view.TaskDetails) {
	failed := ""
	if n := len(task.Attempts); n > 0 && task.State == view.Failed {
		failed = task.Attempts[n-1].FailedMember
	}
	var before view.Process
	shown := 0
	for i, member := range task.Members {
		if i >= shownMembers && member.Member != failed {
			continue
		}
		heading := "member " + member.Member
		if member.Node != "" {
			heading += " on " + member.Node
		}
		role, _, _ := strings.Cut(member.Member, ":")
		if member.Member == failed {
			heading += ", which failed"
		}
		if member.Member == failed || !strings.HasPrefix(before.Member, role+":") {
			before = view.Process{}
		}
		o.add(1, "%s", heading)
		o.addProcess(2, member, before)
		before = member
		shown++
	}
	if shown < task.Size {
		o.add(1, "and %s", text.Count(task.Size-shown, "other member"))
	}
}

func (o *outline) addAttempt(task view.TaskDetails, attempt view.AttemptDetails) {
	heading := fmt.Sprintf("attempt %d on %s", attempt.Number, nodesOf(attempt.Attempt))
	if attempt.Job != task.Job {
		heading += fmt.Sprintf(", in job %d", attempt.Job)
	}
	o.add(0, "%s: %s", heading, describeEnd(attempt.Attempt))
	if attempt.Started != nil {
		o.addField(1, "started", attempt.Started.Local().Format(time.DateTime))
	}
	asked := describeRequest(attempt.Request)
	if attempt.Alternative != nil && *attempt.Alternative > 0 {
		asked += fmt.Sprintf(" (alternative %d)", *attempt.Alternative)
	}
	o.addField(1, "requests", asked)
	o.addField(1, "used", describeUse(attempt.Attempt))
	o.addField(1, "GPU", describeGPUUse(attempt.Attempt))
	if !maps.Equal(attempt.Env, task.Env) {
		o.addPairs(1, "env", attempt.Env)
		if len(attempt.Env) == 0 {
			o.addField(1, "env", "none")
		}
	}
	o.addTail("stdout", attempt.StdoutTail)
	o.addTail("stderr", attempt.StderrTail)
}

func (o *outline) addTail(name, tail string) {
	for _, line := range terminal.LastLines(tail, shownLines) {
		o.add(1, "%-9s | %s", name, text.Shorten(line, 300))
		name = ""
	}
}

func describeEnd(attempt view.Attempt) string {
	hasSucceeded := attempt.ExitCode != nil && *attempt.ExitCode == 0
	switch {
	case attempt.Reason != "":
		return attempt.Reason
	case hasSucceeded:
		return "succeeded"
	}
	return "running"
}

func describeRequest(request view.Request) string {
	described := resource.From(view.EncodeResources(request.Resources)).String()
	if limit := formatSeconds(request.TimeSeconds); limit != "" {
		described += ", " + limit
	}
	return described
}

// describeUse is in the order of describeRequest, and leaves out what has not been measured.
func describeUse(attempt view.Attempt) string {
	var parts []string
	if attempt.Finished != nil && attempt.CPUSeconds > 0 && attempt.Finished.After(*attempt.Started) {
		parts = append(parts, fmt.Sprintf("%.2f CPUs", attempt.CPUSeconds/attempt.Finished.Sub(*attempt.Started).Seconds()))
	}
	if memory := peakMemory(attempt); memory != "" && attempt.Nodes != nil {
		parts = append(parts, memory+" in its largest member")
	} else if memory != "" {
		parts = append(parts, memory)
	}
	if took := elapsed(attempt.Started, attempt.Finished); took != "" {
		parts = append(parts, took)
	}
	return strings.Join(parts, ", ")
}

// describeGPUUse leaves out what the driver has not told.
func describeGPUUse(attempt view.Attempt) string {
	var parts []string
	if attempt.GPUBusy != nil {
		parts = append(parts, fmt.Sprintf("%.0f%% busy", 100**attempt.GPUBusy))
	}
	if peak := attempt.PeakGPUMemoryMiB; peak != nil {
		parts = append(parts, "peak memory "+cmp.Or(formatSize(*peak), "0"))
	}
	return strings.Join(parts, ", ")
}

// pointToShow names a failed task of an explanation that has any.
func pointToShow(e view.Explanation) string {
	if len(e.Failures) == 0 || len(e.Failures[0].Examples) == 0 {
		return ""
	}
	task := e.Failures[0].Examples[0]
	name := fmt.Sprintf("%d.%d", task.Job, task.Index)
	return fmt.Sprintf("  see `muster show %s`, or try it by hand in `muster shell %[1]s`\n", name)
}
