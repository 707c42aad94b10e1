package monitor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

var taskStates = []string{"running", "waiting", "failed", "succeeded", "cancelled"}

func (m *monitor) jobs(p *page) (any, error) {
	filter := p.readFilter("job", `failed > 0 && regexp("^sweep", name)`, taskStates...)
	if simple := serverFilter(p.Filter.Source); simple != nil {
		total, err := m.feed.CountJobs(simple)
		if err != nil {
			return nil, err
		}
		if total == 0 && p.Jobs > 0 {
			p.Filter.Note = "No job matches."
		}
		return m.pageOfJobs(p, simple, total)
	}
	type match struct {
		jobs        []view.Job
		fault, note string
	}
	found, err := feed.FromJobs(m.feed, "jobs where "+p.Filter.Source, func(jobs []view.Job) match {
		jobs = matching(p, filter, jobs, listedAd[view.Job])
		slices.Reverse(jobs)
		return match{jobs, p.Filter.Error, p.Filter.Note}
	})
	p.Filter.Error, p.Filter.Note = found.fault, found.note
	return paginate(p, found.jobs), err
}

// serverFilter knows the expressions of the shortcuts, which then need no list of all jobs. It is nil for others.
func serverFilter(expression string) *pb.JobFilter {
	for _, state := range taskStates {
		if expression == stateShortcut(state) {
			return inStates(view.State(state))
		}
	}
	return map[string]*pb.JobFilter{"": {}, "failed > 0": {HasFailures: true}}[expression]
}

func inStates(states ...view.State) *pb.JobFilter {
	return &pb.JobFilter{States: view.All(states, view.EncodeState)}
}

// pageOfJobs returns the rows, newest first, of a filter that so many jobs meet.
func (m *monitor) pageOfJobs(p *page, filter *pb.JobFilter, total int) ([]view.Job, error) {
	from, to := p.rowsAmong(total)
	if to == 0 {
		return nil, nil
	}
	jobs, err := m.feed.JobPage(&pb.ListJobsRequest{Filter: filter, Newest: uint32(to), Limit: uint32(to - from)})
	jobs = slices.Clone(jobs)
	slices.Reverse(jobs)
	return jobs, err
}

// jobPage is the data of the templates job, task and logs.
type jobPage struct {
	view.Explanation
	// Target is the job or the task, by numbers.
	Target   string
	Timeline *timeline
	Tasks    feed.TaskPage
	// Attempts are the task's, oldest first.
	Attempts []view.Attempt
	Log      *logView
}

type logView struct {
	Target string
	Lines  []feed.Line
	// Cut is set if there are earlier lines.
	Cut bool
	// Labelled is set if lines come from several tasks.
	Labelled bool
}

// startedTasks is what the cost of a question about the job grows with.
func startedTasks(job view.Job) int64 { return job.Succeeded + job.Failed + job.Running }

func jobTitle(job view.Job) string {
	return strings.TrimSpace(fmt.Sprintf("Job %d %s", job.ID, job.Name))
}

// findJob returns the zero job for a task.
func (m *monitor) findJob(target string) (view.Job, error) {
	filter := &pb.JobFilter{}
	if number, err := strconv.ParseUint(target, 10, 32); err == nil {
		filter.Ids = []uint32{uint32(number)}
	} else if target != "last" {
		filter.Name = text.Valid(target)
	}
	jobs, err := m.feed.NewestJobs(filter, 1)
	if len(jobs) == 0 {
		return view.Job{}, err
	}
	return jobs[0], err
}

// explain finds the job or the task that the address names, and sets the page's title.
func (m *monitor) explain(p *page) (*jobPage, error) {
	target := p.request.PathValue("target")
	listed, err := m.findJob(target)
	if err != nil {
		return nil, err
	}
	if listed.ID != 0 {
		target = strconv.Itoa(listed.ID)
	}
	why, err := m.feed.Why(target, startedTasks(listed))
	if err != nil {
		return nil, err
	}
	// The list may have newer counts, as a large job's explanation is renewed less often.
	if listed.ID == why.Job.ID && startedTasks(listed) >= startedTasks(why.Job) {
		why.Job = listed
	}
	data := &jobPage{Explanation: why, Target: fmt.Sprint(why.Job.ID)}
	p.Title = jobTitle(why.Job)
	if data.IsOneOfSeveral() {
		data.Target = fmt.Sprintf("%d.%d", why.Job.ID, why.Task.Index)
		p.Title = strings.TrimSpace("Task " + data.Target + " " + why.Task.Name)
	}
	return data, nil
}

// IsOneOfSeveral is true of the page of a task, unless that is its job's only one.
func (j *jobPage) IsOneOfSeveral() bool { return j.Task != nil && j.Job.Tasks > 1 }

// State is that of the Target.
func (j *jobPage) State() view.State {
	if j.IsOneOfSeveral() {
		return j.Task.State
	}
	return j.Job.State
}

// CanRetry reports whether any of the Target has failed or was cancelled.
func (j *jobPage) CanRetry() bool {
	if state := j.State(); state == view.Failed || state == view.Cancelled {
		return true
	}
	return !j.IsOneOfSeveral() && j.Job.Failed+j.Job.Cancelled > 0
}

// jobOrTask shows a job of one task as that task.
func (m *monitor) jobOrTask(p *page) (any, error) {
	data, err := m.explain(p)
	if err != nil {
		return nil, err
	}
	if task := data.Task; task != nil {
		p.template = "task"
		if task.Attempts > 0 {
			data.Attempts = append(slices.Clone(task.Earlier), task.Attempt)
		}
		return data, m.addLog(data)
	}
	timeline, err := m.feed.Timeline(data.Job.ID, startedTasks(data.Job))
	if err != nil {
		return nil, err
	}
	data.Timeline = newTimeline(data.Job.ID, timeline)
	data.Tasks = m.tasks(p, data.Job)
	return data, nil
}

// tasks returns the rows of a job's page. An error shows in the filter's form, and leaves the rest of the page alone.
func (m *monitor) tasks(p *page, job view.Job) feed.TaskPage {
	// The feed does the filtering. This only fills in the form, and finds faults.
	p.readFilter("task", `exit_code == 137 || finished - started > 600`, taskStates...)
	if p.Filter.Error != "" {
		return feed.TaskPage{}
	}
	from := p.firstRow()
	tasks, err := m.feed.Tasks(job.ID, p.Filter.Source, uint32(from))
	if err != nil {
		p.Filter.Error = err.Error()
	}
	p.Filter.Note = tasks.WhyNone
	if from > 0 || tasks.More {
		p.Paging.Rows = fmt.Sprintf("Among tasks %s to %s of %s",
			text.Number(from+1), text.Number(tasks.Next), text.Number(job.Tasks))
	}
	if from > 0 {
		p.Paging.First = p.addressWith(fromParameter, "")
	}
	if tasks.More {
		p.Paging.Next = p.addressWith(fromParameter, fmt.Sprint(tasks.Next))
	}
	return tasks
}

func (m *monitor) addLog(data *jobPage) error {
	tail, err := m.feed.Tail(data.Target)
	if err != nil {
		return err
	}
	lines, cut := feed.Lines(tail)
	data.Log = &logView{Target: data.Target, Lines: lines, Cut: cut, Labelled: data.Task == nil}
	return nil
}

func (m *monitor) logs(p *page) (any, error) {
	data, err := m.explain(p)
	if err != nil {
		return nil, err
	}
	return data, m.addLog(data)
}
