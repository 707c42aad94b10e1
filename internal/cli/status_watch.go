package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	watchedJobs = 15
	// These work on a screen of their own, which leaves the terminal as it was.
	enterScreen, leaveScreen = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
	topLeft, eraseRest       = "\x1b[H", "\x1b[J"
)

// watchStatus redraws a terminal. Anywhere else it prints each new status.
func (a *app) watchStatus(background context.Context, c *conn.Client, asJSON bool) error {
	ctx, stop := interruptible(background)
	defer stop()
	live := term.IsTerminal(int(a.stdout.Fd())) && os.Getenv("TERM") != "dumb" && !asJSON
	if live {
		_, _ = a.stdout.WriteString(enterScreen)
		defer func() { _, _ = a.stdout.WriteString(leaveScreen) }()
	}
	for f, shown := feed.New(c), ""; ctx.Err() == nil; {
		var out strings.Builder
		if err := writeWatched(&out, f, asJSON); err != nil {
			return err
		}
		next := out.String()
		if live {
			next = topLeft + a.fitted(next) + eraseRest
		}
		if next != shown {
			if _, err := a.stdout.WriteString(next); err != nil {
				return err
			}
		}
		shown = next
		select {
		case <-time.After(feed.NextBeat()):
		case <-ctx.Done():
		}
	}
	return nil
}

func (a *app) fitted(screen string) string {
	width, height, err := term.GetSize(int(a.stdout.Fd()))
	if err != nil || width < 2 || height < 2 {
		width, height = 80, 24
	}
	lines := strings.Split(screen, "\n")
	lines = lines[:min(len(lines), height)]
	for i, line := range lines {
		lines[i] = text.Shorten(line, width-1) + "\x1b[K"
	}
	return strings.Join(lines, "\n")
}

func writeWatched(out io.Writer, f *feed.Feed, asJSON bool) (err error) {
	state := feed.State{Status: view.Status{Workspace: string(f.Client.Dir), Warnings: []string{}}}
	var jobs []view.Job
	if workspace.Dir(state.Workspace).Exists() {
		if state, err = f.State(); err == nil && !asJSON {
			jobs, err = f.Jobs()
		}
	}
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(out, state.Status)
	}
	screen := describeStatus(state.Status)
	if rate, left := state.Outlook(); rate > 0 {
		screen += fmt.Sprintf("%-10s %s, about %s left\n", "rate", text.Rate(rate), units.FormatTime(left))
	}
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job view.Job) bool { return job.State.Finished() })
	for _, job := range jobs[:min(len(jobs), watchedJobs)] {
		screen += fmt.Sprintf("job %-6d %s, %s  %s\n", job.ID, progressBar(job), describeCounts(job.Counts), text.Printable(job.Name))
	}
	_, err = io.WriteString(out, screen+"\n")
	return err
}
