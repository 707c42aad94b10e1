package monitor

import (
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

// mostAdvice is how many steps a job's page has advice for.
const mostAdvice = 20

// Left is how long a job will still take. It is "" if that is not known.
func (p *page) Left(job view.Job) string {
	if job.State.Finished() {
		return ""
	}
	left := p.source.Forecast().GetJobs()[uint32(job.ID)].GetTimeLeft()
	if left == 0 {
		return ""
	}
	return formatDuration(time.Duration(left))
}

// jobUsage is what `muster usage` says of one job.
type jobUsage struct {
	view.Cost
	Rows       []usageRow
	Advice     []stepAdvice
	MoreAdvice int
}

// A usageRow is one resource. Used and Share are "" if its use has not been measured.
type usageRow struct {
	ID, Name, Booked, Used, Share string
	// Width is the share's, in percent.
	Width float64
}

type stepAdvice struct{ Step, Flags string }

// Usage is nil for a job that has not run, and if the question fails: the rest of the page can do without it.
func (p *page) Usage(job view.Job) *jobUsage {
	if job.Started == nil {
		return nil
	}
	sums, err := p.source.Usage(job, startedTasks(job))
	if err != nil || len(sums.Jobs) == 0 {
		return nil
	}
	usage := &jobUsage{Cost: sums.Jobs[0].Cost, MoreAdvice: max(0, len(sums.Advice)-mostAdvice)}
	usage.addRow("cores", "Core-hours", usage.Booked.Cores, usage.Used.Cores, usage.Measured.Cores)
	if gpus := *usage.Booked.GPUs; gpus > 0 {
		usage.addRow("gpus", "GPU-hours", gpus, 0, 0)
	}
	if usage.Booked.MemoryGiB+usage.Used.MemoryGiB > 0 {
		usage.addRow("memory", "GiB-hours of memory", usage.Booked.MemoryGiB, usage.Used.MemoryGiB, usage.Measured.MemoryGiB)
	}
	for _, advice := range sums.Advice[:len(sums.Advice)-usage.MoreAdvice] {
		usage.Advice = append(usage.Advice, stepAdvice{advice.Step, view.AdviceFlags(advice)})
	}
	return usage
}

func (u *jobUsage) addRow(id, name string, booked, used, measured float64) {
	row := usageRow{ID: id, Name: name, Booked: text.Hours(booked)}
	if used > 0 {
		row.Used = text.Hours(used)
	}
	if measured > 0 {
		// A task may use more than it has booked.
		row.Share = text.Percent(used / measured)
		row.Width = rounded(100 * fraction(used, measured))
	}
	u.Rows = append(u.Rows, row)
}
