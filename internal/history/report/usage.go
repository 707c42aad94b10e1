package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A job with more entries than mostGroups has one row for all.
const mostGroups, mostRows = 12, 100

// usage is what some tasks asked for and used. CPUs are for a whole task, and memory for its largest process.
type usage struct {
	Name, Command                 string
	Attempts, Failed              int
	Median                        time.Duration
	CoreHours                     float64
	AskedCPUs, UsedCPUs, CPUShare float64
	AskedMemory, UsualPeak, Peak  string
	MemoryShare                   float64
	order                         int
}

// usageOf keeps the rows that cost most, and says how many more there are.
func usageOf(r *record.Record) (rows []usage, more int) {
	for _, job := range r.Jobs {
		for rest := job.Attempts; len(rest) > 0; {
			group, own := job.Layout.Group(rest[0].Slot), len(rest)
			name := strings.TrimSpace(fmt.Sprint(job.ID, " ", job.Spec.Name))
			if groups := len(job.Spec.Groups); groups > 1 && groups <= mostGroups {
				own, _ = slices.BinarySearchFunc(rest, job.Layout.Span(group).End, func(a record.Attempt, end uint32) int { return cmp.Compare(a.Slot, end) })
				name += " · " + job.Spec.Groups[group].Name
			}
			row := measure(job, rest[:own])
			row.Name, row.order = name, len(rows)
			rows, rest = append(rows, row), rest[own:]
		}
	}
	slices.SortStableFunc(rows, func(a, b usage) int { return cmp.Compare(b.CoreHours, a.CoreHours) })
	rows, more = rows[:min(len(rows), mostRows)], max(0, len(rows)-mostRows)
	slices.SortFunc(rows, func(a, b usage) int { return a.order - b.order })
	return rows, more
}

func measure(job *record.Job, attempts []record.Attempt) usage {
	first := job.Layout.Group(attempts[0].Slot)
	command := strings.Join(secret.MaskWords(text.Strings(spec.Templates(job.Spec.Groups[first].Template)[0].Command)), " ")
	u := usage{Command: text.Shorten(text.Printable(command), 120), Attempts: len(attempts)}
	var durations []time.Duration
	var peaks []int64
	var hours, cpuHours float64
	var askedMiB int64
	for _, group := range job.Spec.Groups[first : job.Layout.Group(attempts[len(attempts)-1].Slot)+1] {
		for _, process := range spec.Templates(group.Template) {
			askedMiB = max(askedMiB, process.Needs.MemoryMib)
		}
	}
	for _, a := range attempts {
		hours, cpuHours, durations = hours+a.Duration.Hours(), cpuHours+a.CPUTime.Hours(), append(durations, a.Duration)
		if u.CoreHours += units.FromMilli(a.MilliCPUs) * a.Duration.Hours(); a.PeakKiB > 0 {
			peaks = append(peaks, (a.PeakKiB+1023)/1024)
		}
		if a.State == record.Failed {
			u.Failed++
		}
	}
	slices.Sort(durations)
	if u.Median = durations[len(durations)/2]; u.CoreHours > 0 {
		u.AskedCPUs, u.UsedCPUs, u.CPUShare = u.CoreHours/hours, cpuHours/hours, cpuHours/u.CoreHours
	}
	if askedMiB > 0 {
		u.AskedMemory = units.FormatSize(askedMiB)
	}
	if slices.Sort(peaks); len(peaks) > 0 {
		u.UsualPeak, u.Peak = units.FormatSize(peaks[len(peaks)/2]), units.FormatSize(peaks[len(peaks)-1])
		u.MemoryShare = float64(peaks[len(peaks)-1]) / float64(max(1, askedMiB))
	}
	return u
}
