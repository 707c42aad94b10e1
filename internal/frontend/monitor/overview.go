package monitor

import (
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// The overview shows this many jobs, and the failures of this many.
const (
	overviewJobs     = 8
	overviewFailures = 3
)

// periodChoices are in the order of the series of a pb.History.
var periodChoices = []choice{
	{Label: "10 minutes", value: "10m"},
	{Label: "6 hours", value: "6h"},
	{Label: "All", value: "all"},
}

// These are places in periodChoices.
const (
	sixHours  = 1
	wholeLife = 2
)

type overviewPage struct {
	Unfinished int64
	Rate       float64
	// Left is 0 if it is not known, and Doubt may then say why.
	Left  time.Duration
	Doubt string
	// NodesEnd is when the last node does, if all have a limit. NodesEndTooSoon is set if work will be left then.
	NodesEnd        *time.Time
	NodesEndTooSoon bool
	// Utilisation is the share of the core time held that was booked, in the period shown.
	Utilisation string
	Periods     []choice
	Charts      []chart
	Jobs        []view.Job
	Failures    []view.Explanation
}

func (m *monitor) overview(p *page) (any, error) {
	workers, err := m.feed.Workers(1, false)
	if err != nil {
		return nil, err
	}
	jobs, err := m.jobsToShow()
	if err != nil {
		return nil, err
	}
	failures, err := m.newestFailures()
	if err != nil {
		return nil, err
	}
	period := p.period()
	series := seriesOf(p.History, period)
	forecast := m.feed.Forecast()
	data := overviewPage{
		Unfinished:      p.Tasks.Waiting + p.Tasks.Running,
		Rate:            forecast.GetAll().GetRate(),
		Left:            time.Duration(forecast.GetAll().GetTimeLeft()),
		Doubt:           forecast.GetAll().GetDoubt(),
		NodesEndTooSoon: forecast.GetNodesEndFirst(),
		Utilisation:     utilisation(series),
		Periods:         p.choices("period", periodChoices[period].value, periodChoices),
		Charts:          historyCharts(downsample(series)),
		Jobs:            jobs,
		Failures:        failures,
	}
	if end, known := lastEnd(workers.Workers); known && p.Running {
		data.NodesEnd = &end
	}
	return data, nil
}

// period is the place in periodChoices of the one to show.
func (p *page) period() int {
	asked := p.query("period")
	if i := slices.IndexFunc(periodChoices, func(c choice) bool { return c.value == asked }); i >= 0 {
		return i
	}
	whole := p.History.Series[wholeLife]
	if p.Running && time.Duration(whole.End-whole.Start) > 24*time.Hour {
		return sixHours
	}
	return wholeLife
}

func seriesOf(history *pb.History, period int) *pb.Series {
	// The whole life has finer steps while it is short.
	if whole := history.Series[wholeLife]; whole.Start >= history.Series[period].Start {
		return whole
	}
	return history.Series[period]
}

// utilisation is "" if no CPU was held.
func utilisation(s *pb.Series) string {
	var held, booked float64
	for i := range s.CpusHeld {
		// The last step is cut short.
		length := float64(min(s.Step, s.End-s.Start-int64(i)*s.Step))
		held += s.CpusHeld[i] * length
		booked += s.CpusUsed[i] * length
	}
	if held <= 0 {
		return ""
	}
	return text.PercentOfWhole(booked, held)
}

// lastEnd is not known if there is no node, or if one has no limit.
func lastEnd(workers []*pb.Worker) (_ time.Time, known bool) {
	var last int64
	for _, w := range workers {
		if w.Node.Ends == 0 {
			return time.Time{}, false
		}
		last = max(last, w.Node.Ends)
	}
	return time.Unix(0, last), last != 0
}

// jobsToShow takes running jobs first, then waiting ones, then finished ones, and of each kind the newest.
func (m *monitor) jobsToShow() (shown []view.Job, _ error) {
	finished := inStates(view.Succeeded, view.Failed, view.Cancelled)
	for _, filter := range []*pb.JobFilter{inStates(view.Running), inStates(view.Waiting), finished} {
		jobs, err := m.feed.NewestJobs(filter, overviewJobs)
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			// It may have changed its state between two answers.
			if !slices.ContainsFunc(shown, func(other view.Job) bool { return other.ID == job.ID }) {
				shown = append(shown, job)
			}
		}
		if len(shown) >= overviewJobs {
			return shown[:overviewJobs], nil
		}
	}
	return shown, nil
}

func (m *monitor) newestFailures() (failures []view.Explanation, _ error) {
	jobs, err := m.feed.NewestJobs(&pb.JobFilter{HasFailures: true}, overviewFailures)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		why, err := m.feed.Why(strconv.Itoa(job.ID), startedTasks(job))
		if err != nil {
			return nil, err
		}
		failures = append(failures, why)
	}
	return failures, nil
}
