package cli

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

func (a *app) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "logs JOB[.INDEX]", Short: "Print what tasks wrote: each one's latest attempt, in index order",
		Example: "  muster logs last\n  muster logs 7.12 --stderr -f\n  muster logs last --member worker:0", Args: needs("a job or a task", 1, 1),
	}
	flags := command.Flags()
	follow := flags.BoolP("follow", "f", false, "print all attempts' output as it arrives, until the tasks have finished")
	stderr := flags.Bool("stderr", false, "print standard error instead of standard output")
	label := flags.Bool("label", false, "start each line with its task; the lines of gangs are labelled unless you give --label=false")
	choice := memberChoice{others: map[string]bool{}}
	flags.StringVar(&choice.wanted, "member", "", "print only that `ROLE[:RANK]` of a gang")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		first, err := firstOf(c.Watch(ctx, arguments[0], conn.WatchOptions{}))
		if err != nil {
			return err
		}
		screen, printer, lone := newScreen(a), &printer{}, first.Job.Tasks == 1
		switch {
		case *label:
			printer.label = byTask(lone)
		case !flags.Changed("label") && !strings.Contains(choice.wanted, ":"):
			printer.label = byMember(lone)
		}
		if choice.wanted != "" {
			printer.route = choice.route
			defer choice.explainSilence(a)
		}
		if *stderr {
			printer.streams[1].write = screen.writeResult
		} else {
			printer.streams[0].write = screen.writeResult
		}
		if !*stderr && choice.wanted == "" {
			used := map[bool]bool{}
			printer.route = func(piece view.Output, usual *stream) *stream {
				used[piece.Stderr] = used[piece.Stderr] || len(piece.Data) > 0
				return usual
			}
			defer func() {
				if used[true] && !used[false] {
					a.say("it has written only to standard error: add --stderr")
				}
			}()
		}
		if !*follow {
			return printer.printLogs(c.Logs(ctx, first.Target, conn.LogOptions{}))
		}
		printer.streams[0].inOrder, printer.streams[1].inOrder = lone, lone
		for update, err := range c.Watch(ctx, first.Target, conn.WatchOptions{Output: true}) {
			if err == nil {
				screen.warn(update.Warnings)
				err = printer.print(update.Output)
			}
			if err != nil {
				return err
			}
		}
		return printer.finish()
	})
	return command
}

func firstOf[T any](items iter.Seq2[T, error]) (first T, err error) {
	for first, err = range items {
		break
	}
	return first, err
}

// memberChoice is --member.
type memberChoice struct {
	wanted string
	found  bool
	others map[string]bool
}

func (m *memberChoice) route(piece view.Output, usual *stream) *stream {
	if piece.Member == m.wanted || strings.HasPrefix(piece.Member, m.wanted+":") {
		m.found = true
		return usual
	}
	if piece.Member != "" {
		m.others[piece.Member] = true
	}
	return nil
}

func (m *memberChoice) explainSilence(a *app) {
	if m.found {
		return
	}
	hint := ""
	if len(m.others) > 0 {
		hint = fmt.Sprintf("; these have: %s", text.Shorten(strings.Join(slices.Sorted(maps.Keys(m.others)), " "), 200))
	}
	a.say("no member %s has written anything%s", m.wanted, hint)
}
