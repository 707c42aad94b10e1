package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

const (
	// The rate is taken over at least rateWindow and rateTasks, so it is steady for long tasks and short ones.
	rateWindow = 10 * time.Second
	rateTasks  = 50
	barWidth   = 16
	// mostSecondsLeft keeps an estimate within a time.Duration.
	mostSecondsLeft = 1e9
)

// A meter turns a job's counts into a line of progress.
type meter struct{ samples []sample }

// A sample is how many tasks were done at some time.
type sample struct {
	when time.Time
	done int64
}

func progressBar(job view.Job) string {
	ended := view.Ended(job.Counts)
	filled := int(ended * barWidth / job.Tasks)
	bar := strings.Repeat("#", filled) + strings.Repeat("-", barWidth-filled)
	return fmt.Sprintf("[%s] %s/%s", bar, text.Number(ended), text.Number(job.Tasks))
}

func (m *meter) line(now time.Time, job view.Job) string {
	m.record(now, job)
	rate := m.rate(now)
	line := progressBar(job)
	if job.Failed > 0 {
		line += ", " + text.Number(job.Failed) + " failed"
	}
	if job.Running == 0 && rate == 0 {
		return fmt.Sprintf("%s, waiting (`muster why %d` says for what)", line, job.ID)
	}
	line += ", " + text.Number(job.Running) + " running"
	if rate > 0 {
		secondsLeft := min(float64(job.Waiting+job.Running)/rate+1, mostSecondsLeft)
		line += fmt.Sprintf(", %s, %s left", text.Rate(rate), units.FormatTime(time.Duration(secondsLeft)*time.Second))
	}
	return line
}

// record adds a sample, and drops those that the rate no longer needs. Cancelled tasks took no time, so they do not
// count as done.
func (m *meter) record(now time.Time, job view.Job) {
	latest := sample{now, job.Succeeded + job.Failed}
	if len(m.samples) == 0 {
		m.samples = []sample{latest}
		return
	}
	previous := m.samples[len(m.samples)-1]
	// Waiting for a first node is not slowness.
	hasNotBegun := len(m.samples) == 1 && job.Running == 0 && latest.done == previous.done
	wasRetried := latest.done < previous.done
	if hasNotBegun || wasRetried {
		m.samples = []sample{latest}
	} else if latest.done > previous.done {
		m.samples = append(m.samples, latest)
	}
	isOldEnough := func(s sample) bool { return now.Sub(s.when) > rateWindow && latest.done-s.done >= rateTasks }
	for len(m.samples) > 2 && isOldEnough(m.samples[1]) {
		m.samples = m.samples[1:]
	}
}

// rate is in tasks a second.
func (m *meter) rate(now time.Time) float64 {
	first, last := m.samples[0], m.samples[len(m.samples)-1]
	if last.done == first.done {
		return 0
	}
	return float64(last.done-first.done) / now.Sub(first.when).Seconds()
}
