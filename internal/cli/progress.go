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
)

// meter turns a job's counts into a line of progress.
type meter struct{ samples []sample }

type sample struct {
	when time.Time
	done int64
}

func progressBar(job view.Job) string {
	done := job.Tasks - job.Waiting - job.Running
	filled := int(done * barWidth / job.Tasks)
	return fmt.Sprintf("[%s%s] %s/%s", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), text.Number(done), text.Number(job.Tasks))
}

func (m *meter) line(now time.Time, job view.Job) string {
	left := job.Waiting + job.Running
	rate := m.rate(now, job)
	line := progressBar(job)
	if job.Failed > 0 {
		line += ", " + text.Number(job.Failed) + " failed"
	}
	if job.Running == 0 && rate == 0 {
		return fmt.Sprintf("%s, waiting (`muster why %d` says for what)", line, job.ID)
	}
	line += ", " + text.Number(job.Running) + " running"
	if rate > 0 {
		line += fmt.Sprintf(", %s, %s left", text.Rate(rate), units.FormatTime(time.Duration(min(float64(left)/rate+1, 1e9))*time.Second))
	}
	return line
}

// rate is in tasks a second. Cancelled tasks took no time, and waiting for a first node is not slowness.
func (m *meter) rate(now time.Time, job view.Job) float64 {
	latest := sample{now, job.Succeeded + job.Failed}
	switch n := len(m.samples); {
	case n == 0 || n == 1 && job.Running == 0 && latest.done == m.samples[0].done || latest.done < m.samples[n-1].done:
		m.samples = []sample{latest}
	case latest.done > m.samples[n-1].done:
		m.samples = append(m.samples, latest)
	}
	for len(m.samples) > 2 && now.Sub(m.samples[1].when) > rateWindow && latest.done-m.samples[1].done >= rateTasks {
		m.samples = m.samples[1:]
	}
	if first := m.samples[0]; latest.done > first.done {
		return float64(latest.done-first.done) / now.Sub(first.when).Seconds()
	}
	return 0
}
