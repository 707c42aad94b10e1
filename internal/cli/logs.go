package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
)

type logsOptions struct {
	follow, stderr bool
	// labelGiven tells --label=false from no flag.
	label, labelGiven bool
	member            string
	attempt           int
}

func (a *app) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs JOB[.RANGES]",
		Short: "Print what tasks wrote: each one's latest attempt, in index order",
		Example: "  muster logs last\n  muster logs 7.12 --stderr -f\n  muster logs 7.12 --attempt 1\n" +
			"  muster logs last --member worker:0",
		Args: needs("a job or a task", 1, 1),
	}
	var options logsOptions
	flags := command.Flags()
	flags.BoolVarP(&options.follow, "follow", "f", false,
		"print all attempts' output as it arrives, until the tasks have finished")
	flags.BoolVar(&options.stderr, "stderr", false, "print standard error instead of standard output")
	flags.BoolVar(&options.label, "label", false,
		"start each line with its task; the lines of gangs are labelled unless you give --label=false")
	flags.StringVar(&options.member, "member", "", "print only that `ROLE[:RANK]` of a gang")
	flags.IntVar(&options.attempt, "attempt", 0, "print attempt `N`, counting from 1, instead of the latest")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		options.labelGiven = flags.Changed("label")
		switch {
		case flags.Changed("attempt") && options.attempt < 1:
			return usagef("--attempt counts from 1")
		case options.attempt > 0 && options.follow:
			return usagef("--follow prints all attempts, so it cannot go with --attempt")
		}
		return a.logs(ctx, c, arguments[0], options)
	})
	return command
}

func (a *app) logs(ctx context.Context, c *conn.Client, name string, options logsOptions) error {
	current, err := c.Current(ctx, name)
	if err != nil {
		return err
	}
	isSingleTask := current.Job.Tasks == 1
	screen := newScreen(a)
	printer := &printer{label: options.labeller(isSingleTask)}
	if options.stderr {
		printer.stderr.write = screen.writeStdout
	} else {
		printer.stdout.write = screen.writeStdout
	}
	if options.member != "" {
		filter := &memberFilter{wanted: options.member, others: map[string]bool{}}
		printer.route = filter.route
		defer filter.explainSilence(a)
	} else {
		used := &usedStreams{}
		printer.route = used.route
		defer used.explainSilence(ctx, a, c, current.Target, options.stderr)
	}

	if !options.follow {
		return printer.printLogs(c.Logs(ctx, current.Target, conn.LogOptions{Attempt: options.attempt}))
	}
	printer.stdout.inOrder = isSingleTask
	printer.stderr.inOrder = isSingleTask
	for update, err := range c.Watch(ctx, current.Target, conn.WatchOptions{Output: true}) {
		if err != nil {
			return err
		}
		screen.warn(update.Warnings)
		if err := printer.print(update.Output); err != nil {
			return err
		}
	}
	return printer.finish()
}

// labeller returns nil if no line is to have a label.
func (o logsOptions) labeller(isSingleTask bool) func(source) string {
	if o.label {
		return labelByTask(isSingleTask)
	}
	isSingleMember := strings.Contains(o.member, ":")
	if o.labelGiven || isSingleMember {
		return nil
	}
	return labelByMember(isSingleTask)
}

// usedStreams notes which streams the tasks have written to.
type usedStreams struct{ stdout, stderr bool }

func (u *usedStreams) route(piece view.Output, usual *stream) *stream {
	if len(piece.Data) == 0 {
		return usual
	}
	if piece.Stderr {
		u.stderr = true
	} else {
		u.stdout = true
	}
	return usual
}

func (u *usedStreams) explainSilence(ctx context.Context, a *app, c *conn.Client, target string, wantsStderr bool) {
	if wantsStderr && u.stderr || !wantsStderr && u.stdout {
		return
	}
	// Without an answer there is only less to say.
	first, _ := c.ShowFirst(ctx, target)
	stream, file := "output", first.Stdout
	if wantsStderr {
		stream, file = "error", first.Stderr
	}
	switch {
	case file != "":
		a.say("the standard %s of task %d.%d goes to %s", stream, first.Job, first.Index, secret.Mask(file))
	case u.stderr:
		a.say("it has written only to standard error: add --stderr")
	}
}

// memberFilter is --member.
type memberFilter struct {
	wanted string
	found  bool
	// others has the members whose output has been dropped.
	others map[string]bool
}

func (m *memberFilter) route(piece view.Output, usual *stream) *stream {
	if piece.Member == m.wanted || strings.HasPrefix(piece.Member, m.wanted+":") {
		m.found = true
		return usual
	}
	if piece.Member != "" {
		m.others[piece.Member] = true
	}
	return nil
}

func (m *memberFilter) explainSilence(a *app) {
	if m.found {
		return
	}
	hint := ""
	if len(m.others) > 0 {
		others := slices.Sorted(maps.Keys(m.others))
		hint = "; these have: " + text.Shorten(strings.Join(others, " "), 200)
	}
	a.say("no member %s has written anything%s", m.wanted, hint)
}
