package report

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// A job with more groups than mostGroups has one row for all.
	mostGroups = 12
	mostRows   = 100
)

// usage is what some tasks asked for and used. CPUs are for a whole task, and memory for its largest process.
type usage struct {
	Name, Command     string
	Attempts, Running int
	// Median is that of the attempts that ran to their own end, if HasEnded. Oldest is that of the running ones.
	HasEnded            bool
	Median, Oldest      time.Duration
	CoreHours, GPUHours float64
	// UsedCPUs and CPUShare go by the attempts whose CPU time is known, if IsMeasured.
	IsMeasured                    bool
	AskedCPUs, UsedCPUs, CPUShare float64
	AskedMemory, MedianPeak, Peak string
	MemoryShare                   float64
	order                         int
}

// usageOf keeps the rows that cost most, in the order of their jobs, and says how many more there are.
func usageOf(r *record.Record) (rows []usage, more int) {
	for _, job := range r.Jobs {
		rows = append(rows, usageOfJob(job)...)
	}
	if len(rows) <= mostRows {
		return rows, 0
	}
	for i := range rows {
		rows[i].order = i
	}
	slices.SortStableFunc(rows, func(a, b usage) int { return cmp.Compare(b.CoreHours, a.CoreHours) })
	costliest := rows[:mostRows]
	slices.SortFunc(costliest, func(a, b usage) int { return a.order - b.order })
	return costliest, len(rows) - mostRows
}

// usageOfJob has a row for each group that has run, or one for the whole job.
func usageOfJob(job *record.Job) (rows []usage) {
	if len(job.Attempts) == 0 {
		return nil
	}
	name := jobName(job)
	if groups := len(job.Spec.Groups); groups == 1 || groups > mostGroups {
		return []usage{measure(name, job, job.Attempts)}
	}
	firstFrom := func(slot uint32) int {
		return sort.Search(len(job.Attempts), func(i int) bool { return job.Attempts[i].Slot >= slot })
	}
	for number, group := range job.Spec.Groups {
		span := job.Layout.Span(number)
		if attempts := job.Attempts[firstFrom(span.Start):firstFrom(span.End)]; len(attempts) > 0 {
			rows = append(rows, measure(name+" · "+group.Name, job, attempts))
		}
	}
	return rows
}

// measure takes some of a job's attempts, and at least one.
func measure(name string, job *record.Job, attempts []record.Attempt) usage {
	firstGroup := job.Layout.Group(attempts[0].Slot)
	lastGroup := job.Layout.Group(attempts[len(attempts)-1].Slot)
	groups := job.Spec.Groups[firstGroup : lastGroup+1]
	u := usage{Name: name, Command: shownCommand(groups[0]), Attempts: len(attempts)}
	u.measureTime(attempts)
	u.measureMemory(groups, attempts)
	return u
}

func shownCommand(group *pb.Group) string {
	words := secret.MaskWords(text.Strings(spec.Templates(group.Template)[0].Command))
	return text.Shorten(text.Printable(strings.Join(words, " ")), 120)
}

func (u *usage) measureTime(attempts []record.Attempt) {
	var durations []time.Duration
	var hours, cpuHours, measuredHours, measuredCoreHours float64
	for _, a := range attempts {
		length := a.Duration.Hours()
		hours += length
		u.CoreHours += units.FromMilli(a.MilliCPUs) * length
		u.GPUHours += units.FromMilli(a.MilliGPUs) * length
		if a.CPUTime > 0 {
			cpuHours += a.CPUTime.Hours()
			measuredHours += length
			measuredCoreHours += units.FromMilli(a.MilliCPUs) * length
		}
		if a.State == record.Running {
			u.Running++
			u.Oldest = max(u.Oldest, a.Duration)
		} else if a.State.ByItself() {
			durations = append(durations, a.Duration)
		}
	}
	if len(durations) > 0 {
		slices.Sort(durations)
		u.HasEnded = true
		u.Median = durations[len(durations)/2]
	}
	if hours > 0 {
		u.AskedCPUs = u.CoreHours / hours
	}
	if measuredCoreHours > 0 {
		u.IsMeasured = true
		u.UsedCPUs = cpuHours / measuredHours
		u.CPUShare = cpuHours / measuredCoreHours
	}
}

func (u *usage) measureMemory(groups []*pb.Group, attempts []record.Attempt) {
	var askedMiB int64
	for _, group := range groups {
		for _, process := range spec.Templates(group.Template) {
			for _, needs := range spec.Choices(process) {
				askedMiB = max(askedMiB, needs.MemoryMib)
			}
		}
	}
	if askedMiB > 0 {
		u.AskedMemory = units.FormatSize(askedMiB)
	}
	var peaksMiB []int64
	for _, a := range attempts {
		if a.PeakKiB > 0 {
			peaksMiB = append(peaksMiB, (a.PeakKiB+1023)/1024)
		}
	}
	if len(peaksMiB) == 0 {
		return
	}
	slices.Sort(peaksMiB)
	highest := peaksMiB[len(peaksMiB)-1]
	u.MedianPeak = units.FormatSize(peaksMiB[len(peaksMiB)/2])
	u.Peak = units.FormatSize(highest)
	u.MemoryShare = float64(highest) / float64(max(1, askedMiB))
}
