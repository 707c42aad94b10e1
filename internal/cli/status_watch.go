package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const mostWatchedJobs = 15

// These work on a screen of their own, which leaves the terminal as it was.
const (
	enterScreen     = "\x1b[?1049h\x1b[?25l"
	leaveScreen     = "\x1b[?25h\x1b[?1049l"
	topLeft         = "\x1b[H"
	eraseRestOfLine = "\x1b[K"
	eraseRest       = "\x1b[J"
)

// watchStatus redraws a terminal. Anywhere else it prints each new status.
func (a *app) watchStatus(background context.Context, c *conn.Client, asJSON bool) error {
	ctx, stop := interruptible(background)
	defer stop()
	redraws := isTerminal(a.stdout) && !asJSON
	if redraws {
		_, _ = a.stdout.WriteString(enterScreen)
		defer func() { _, _ = a.stdout.WriteString(leaveScreen) }()
	}
	source := feed.New(c)
	shown := ""
	for ctx.Err() == nil {
		page, err := statusPage(source, asJSON)
		if err != nil {
			return err
		}
		if redraws {
			page = topLeft + a.fitToTerminal(page) + eraseRest
		}
		if page != shown {
			if _, err := a.stdout.WriteString(page); err != nil {
				return err
			}
			shown = page
		}
		select {
		case <-time.After(feed.NextBeat()):
		case <-ctx.Done():
		}
	}
	return nil
}

func (a *app) fitToTerminal(page string) string {
	width, height, err := term.GetSize(int(a.stdout.Fd()))
	if err != nil || min(width, height) < 2 {
		width, height = 80, 24
	}
	lines := strings.Split(page, "\n")
	lines = lines[:min(len(lines), height)]
	for i, line := range lines {
		lines[i] = text.Shorten(line, width-1) + eraseRestOfLine
	}
	return strings.Join(lines, "\n")
}

// statusPage shows a workspace that does not exist yet as an empty one.
func statusPage(source *feed.Feed, asJSON bool) (_ string, err error) {
	dir := source.Client.Dir
	exists := dir.Exists()
	state := feed.State{Status: view.Status{Workspace: string(dir), Warnings: []string{}}}
	if exists {
		state, err = source.State()
		if err != nil {
			return "", err
		}
	}
	var page strings.Builder
	if asJSON {
		err := printJSON(&page, state.Status)
		return page.String(), err
	}
	page.WriteString(describeStatus(state.Status))
	if exists {
		forecast := source.Forecast()
		if rate := forecast.GetAll().GetRate(); rate > 0 {
			page.WriteString(statusLine("rate", text.Rate(rate)+timeLeftSuffix(forecast.All)))
		}
		unfinished := conn.Unfinished(&pb.JobFilter{})
		jobs, err := source.JobPage(&pb.ListJobsRequest{Filter: unfinished, Limit: mostWatchedJobs})
		if err != nil {
			return "", err
		}
		page.WriteString(describeUnfinished(jobs, forecast))
	}
	return page.String() + "\n", nil
}

func describeUnfinished(jobs []view.Job, forecast *pb.Forecast) string {
	var out strings.Builder
	for _, job := range jobs {
		left := timeLeftSuffix(forecast.GetJobs()[uint32(job.ID)])
		fmt.Fprintf(&out, "job %-6d %s, %s%s  %s\n",
			job.ID, progressBar(job), describeCounts(job.Counts), left, text.Printable(job.Name))
	}
	return out.String()
}
