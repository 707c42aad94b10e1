package monitor

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

var taskStates = []string{"running", "waiting", "failed", "succeeded", "cancelled"}

func (m *monitor) jobs(p *page) (any, error) {
	jobs, err := m.feed.Jobs()
	return newestFirst(p, p.readFilter("job", `failed > 0 && regexp("^sweep", name)`, taskStates...), jobs), err
}

// timeline is drawn by the page's script. Times are in milliseconds.
type timeline struct {
	Job   int     `json:"job"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	Lanes []lane  `json:"lanes"`
}

type lane struct {
	Name string `json:"name"`
	Node uint32 `json:"node"`
	// A bar is a task's index, its start and end, and its state.
	Bars    [][]any   `json:"bars"`
	Running []float64 `json:"running"`
	Failed  []uint32  `json:"failed"`
}

func newTimeline(job int, t *pb.Timeline) *timeline {
	if len(t.GetLanes()) == 0 {
		return nil
	}
	at := func(nanoseconds int64) float64 { return math.Round(float64(nanoseconds)/1e5) / 10 }
	drawn := &timeline{Job: job, Start: at(t.Start), End: at(t.End)}
	for _, l := range t.Lanes {
		each := lane{Name: l.First, Node: l.Node, Failed: l.Failed}
		if l.Nodes > 1 {
			each.Name += fmt.Sprintf(" +%d", l.Nodes-1)
		}
		for _, bar := range l.Bars {
			state := strings.ToLower(strings.TrimPrefix(bar.State.String(), "TASK_STATE_"))
			each.Bars = append(each.Bars, []any{fmt.Sprint(bar.Index), at(bar.Start), at(bar.End), state})
		}
		for _, running := range l.Running {
			each.Running = append(each.Running, rounded(float64(running)))
		}
		drawn.Lanes = append(drawn.Lanes, each)
	}
	return drawn
}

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
	// Labelled is set if lines come from several tasks.
	Cut, Labelled bool
}

func jobTitle(job view.Job) string {
	return strings.TrimSpace(fmt.Sprintf("Job %d %s", job.ID, job.Name))
}

// findJob returns the zero job for a task, or for a job that is newer than the list.
func findJob(jobs []view.Job, target string) view.Job {
	number, _ := strconv.Atoi(target)
	if i, found := slices.BinarySearchFunc(jobs, number, func(job view.Job, id int) int { return job.ID - id }); found {
		return jobs[i]
	}
	for _, job := range slices.Backward(jobs) {
		if target == "last" || target == job.Name {
			return job
		}
	}
	return view.Job{}
}

// explain takes a job's counts from the list, as a large job's explanation is renewed less often.
func (m *monitor) explain(p *page) (j jobPage, err error) {
	jobs, err := m.feed.Jobs()
	target := p.request.PathValue("target")
	listed := findJob(jobs, target)
	if listed.ID != 0 {
		target = strconv.Itoa(listed.ID)
	}
	if err == nil {
		j.Explanation, err = m.feed.Why(target, started(listed))
	}
	if listed.ID == j.Job.ID && started(listed) >= started(j.Job) {
		j.Job = listed
	}
	j.Target, p.Title = fmt.Sprint(j.Job.ID), jobTitle(j.Job)
	if j.Task != nil && j.Job.Tasks > 1 {
		j.Target = fmt.Sprintf("%d.%d", j.Job.ID, j.Task.Index)
		p.Title = strings.TrimSpace("Task " + j.Target + " " + j.Task.Name)
	}
	return j, err
}

func (m *monitor) jobOrTask(p *page) (any, error) {
	j, err := m.explain(p)
	if err != nil {
		return nil, err
	}
	if j.Task != nil {
		if p.template = "task"; j.Task.Attempts > 0 {
			j.Attempts = append(append(j.Attempts, j.Task.Earlier...), j.Task.Attempt)
		}
		j.Log, err = m.log(j)
		return j, err
	}
	drawn, err := m.feed.Timeline(j.Job.ID, started(j.Job))
	j.Timeline = newTimeline(j.Job.ID, drawn)
	p.readFilter("task", `exit_code == 137 || finished - started > 600`, taskStates...)
	if p.Filter.Error != "" {
		return j, err
	}
	from := p.number(fromParameter)
	var errTasks error
	if j.Tasks, errTasks = m.feed.Tasks(j.Job.ID, p.Filter.Source, uint32(from)); errTasks != nil {
		p.Filter.Error = errTasks.Error()
	}
	if p.Filter.Note = j.Tasks.WhyNone; from > 0 || j.Tasks.More {
		p.Paging.Rows = fmt.Sprintf("Among tasks %s to %s of %s", text.Number(from+1), text.Number(j.Tasks.Next), text.Number(j.Job.Tasks))
	}
	if from > 0 {
		p.Paging.First = p.With(fromParameter, "")
	}
	if j.Tasks.More {
		p.Paging.Next = p.With(fromParameter, fmt.Sprint(j.Tasks.Next))
	}
	return j, err
}

func (m *monitor) log(j jobPage) (*logView, error) {
	tail, err := m.feed.Tail(j.Target)
	view := &logView{Target: j.Target, Labelled: j.Task == nil}
	view.Lines, view.Cut = feed.Lines(tail)
	return view, err
}

func (m *monitor) logs(p *page) (any, error) {
	j, err := m.explain(p)
	if err == nil {
		j.Log, err = m.log(j)
	}
	return j, err
}

// serveDownload gives what `muster logs` does: both streams, unless one is named.
func (m *monitor) serveDownload(response http.ResponseWriter, request *http.Request) {
	target, stream := request.PathValue("target"), request.FormValue("stream")
	_, _ = m.feed.State()
	name := strings.Map(func(r rune) rune {
		if r == '.' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, target)
	began := false
	for pieces, err := range m.feed.Client.Logs(request.Context(), target, conn.LogOptions{}) {
		switch {
		case err != nil && began:
			// The browser must not take half a file for all.
			panic(http.ErrAbortHandler)
		case err != nil:
			http.Error(response, err.Error(), statusOf(err))
			return
		case !began:
			began = true
			attach(response, name, stream)
		}
		for _, piece := range pieces {
			if stream != map[bool]string{true: "stdout", false: "stderr"}[piece.Stderr] {
				_, _ = response.Write(piece.Data)
			}
		}
	}
	if !began {
		attach(response, name, stream)
	}
}

func attach(response http.ResponseWriter, name, stream string) {
	extension := map[string]string{"stdout": "out", "stderr": "err", "": "log"}[stream]
	response.Header().Set("Content-Type", "text/plain; charset=utf-8")
	response.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="muster-%s.%s"`, name, extension))
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, conn.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, conn.ErrNoServer):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
