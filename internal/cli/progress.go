package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const barWidth = 16

func progressBar(job view.Job) string {
	ended := view.Ended(job.Counts)
	filled := int(ended * barWidth / job.Tasks)
	bar := strings.Repeat("#", filled) + strings.Repeat("-", barWidth-filled)
	return fmt.Sprintf("[%s] %s/%s", bar, text.Number(ended), text.Number(job.Tasks))
}

func progressLine(update conn.Update) string {
	job := update.Job
	line := progressBar(job)
	if job.Failed > 0 {
		line += ", " + text.Number(job.Failed) + " failed"
	}
	rate := update.Estimate.GetRate()
	if job.State == view.Waiting && rate == 0 {
		return fmt.Sprintf("%s, waiting (`muster why %d` says for what)", line, job.ID)
	}
	line += ", " + text.Number(job.Running) + " running"
	if rate > 0 {
		line += ", " + text.Rate(rate)
	}
	return line + timeLeftSuffix(update.Estimate)
}

// timeLeftSuffix is "" if the time left is not known. It takes nil.
func timeLeftSuffix(estimate *pb.Estimate) string {
	if estimate.GetTimeLeft() == 0 {
		return ""
	}
	return ", about " + units.FormatTime(units.RoundTime(time.Duration(estimate.TimeLeft))) + " left"
}
