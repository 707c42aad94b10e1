package monitor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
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
	// Target is the job, a step of it, or a task.
	Target string
	// Step is set if that is the Target, and has several tasks.
	Step     *step
	Steps    *stepGraph
	Items    *itemTable
	Timeline *timeline
	Tasks    feed.TaskPage
	Sheet    *sheet
	// Shown is set for a task.
	Shown *taskView
	Log   *logView

	graph *pb.StepGraph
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
		return data, nil
	}
	if data.graph, err = m.feed.StepGraph(text.Valid(target)); err != nil {
		return nil, err
	}
	data.Steps = newStepGraph(data.graph, why.Job)
	if named := data.graph.Named; named != nil {
		data.Step = new(secret.MaskFields(stepOf(named)))
		data.Target = fmt.Sprintf("%d.%s", why.Job.ID, named.Name)
		p.Title = "Step " + data.Target
	}
	return data, nil
}

// IsOneOfSeveral is true of the page of a task, unless that is its job's only one.
func (j *jobPage) IsOneOfSeveral() bool { return j.Task != nil && j.Job.Tasks > 1 }

// State is that of the Target.
func (j *jobPage) State() view.State {
	switch {
	case j.IsOneOfSeveral():
		return j.Task.State
	case j.Step != nil:
		return j.Step.State
	}
	return j.Job.State
}

// Counts are those of a job or a step.
func (j *jobPage) Counts() view.Counts {
	if j.Step != nil {
		return j.Step.Counts
	}
	return j.Job.Counts
}

// Command is that of a job or a step. A job of several steps has none of its own.
func (j *jobPage) Command() []string {
	switch {
	case j.Step != nil:
		return j.Step.Command
	case hasSeveralSteps(j.graph):
		return nil
	}
	return j.Job.Command
}

// CanRetry reports whether any of the Target has failed or was cancelled.
func (j *jobPage) CanRetry() bool {
	if state := j.State(); state == view.Failed || state == view.Cancelled {
		return true
	}
	return !j.IsOneOfSeveral() && j.Counts().Failed+j.Counts().Cancelled > 0
}

// jobOrTask shows a job or a step of one task as that task.
func (m *monitor) jobOrTask(p *page) (any, error) {
	data, err := m.explain(p)
	if err != nil {
		return nil, err
	}
	if data.Task != nil {
		p.template = "task"
		return data, m.addTask(p, data)
	}
	if data.Items, err = m.items(p, data.Target, data.graph); err != nil {
		return nil, err
	}
	// The timeline and a filter may each go through millions of tasks.
	var beside errgroup.Group
	if data.Step == nil {
		beside.Go(func() error {
			timeline, err := m.feed.Timeline(data.Job.ID, startedTasks(data.Job))
			if err == nil {
				data.Timeline = newTimeline(data.Job.ID, timeline)
			}
			return err
		})
	}
	data.Tasks = m.tasks(p, data)
	data.Sheet = newSheet(p, data.Tasks.Columns, data.Tasks.Tasks)
	return data, beside.Wait()
}

// tasks returns the rows of a job's page. An error shows in the filter's form, and leaves the rest of the page alone.
func (m *monitor) tasks(p *page, data *jobPage) feed.TaskPage {
	// The feed does the filtering. This only fills in the form, and finds faults.
	p.readFilter("task", `exit_code == 137 || finished - started > 600`, taskStates...)
	if p.Filter.Error != "" {
		return feed.TaskPage{}
	}
	first, from := data.graph.Named.GetFirstSlot(), uint32(p.firstRow())
	query := feed.TaskQuery{Target: data.Target, Expression: p.Filter.Source, From: first + from}
	query.SortBy, query.Descending = p.sortOrder()
	tasks, err := m.feed.Tasks(query)
	if err != nil {
		p.Filter.Error = err.Error()
		return feed.TaskPage{}
	}
	p.Filter.Note = tasks.WhyNone
	next := tasks.Next - first
	if from > 0 || tasks.More {
		p.Paging.Rows = fmt.Sprintf("Among tasks %s to %s of %s",
			text.Number(from+1), text.Number(next), text.Number(data.Counts().Tasks))
	}
	if from > 0 {
		p.Paging.First = p.addressWith(fromParameter, "")
	}
	if tasks.More {
		p.Paging.Next = p.addressWith(fromParameter, fmt.Sprint(next))
	}
	return tasks
}
