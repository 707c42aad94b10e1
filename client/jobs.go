package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// State is where a task, or a job as a whole, stands.
type State string

// A task that is queued on a node is still Waiting.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Finished reports whether nothing more will run, short of a retry.
func (s State) Finished() bool { return s != Waiting && s != Running }

const statePrefix = "TASK_STATE_"

func decodeState(state pb.TaskState) State {
	return State(strings.ToLower(strings.TrimPrefix(state.String(), statePrefix)))
}

func (s State) encode() pb.TaskState {
	return pb.TaskState(pb.TaskState_value[statePrefix+strings.ToUpper(string(s))])
}

// Counts has the number of tasks in all, and in each state.
type Counts struct {
	Tasks     int64 `json:"tasks"`
	Waiting   int64 `json:"waiting"`
	Running   int64 `json:"running"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	Cancelled int64 `json:"cancelled"`
}

func decodeCounts(n *pb.TaskCounts) Counts {
	return Counts{
		Tasks:   n.Waiting + n.Running + n.Succeeded + n.Failed + n.Cancelled,
		Waiting: n.Waiting, Running: n.Running, Succeeded: n.Succeeded, Failed: n.Failed, Cancelled: n.Cancelled,
	}
}

// Job is a submitted job. Times are nil until they have come.
type Job struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	State State  `json:"state"`
	Counts
	// Command is that of the job's first entry.
	Command   []string   `json:"command"`
	Submitted *time.Time `json:"submitted"`
	Started   *time.Time `json:"started"`
	Finished  *time.Time `json:"finished"`
}

func decodeJob(j *pb.Job) Job {
	return Job{
		ID: int(j.Id), Name: j.Name, State: decodeState(j.State), Counts: decodeCounts(j.Tasks), Command: text.Strings(j.Command),
		Submitted: instant(j.Submitted), Started: instant(j.Started), Finished: instant(j.Finished),
	}
}

// Attempt is one run of a task.
type Attempt struct {
	// Node is a gang's first, and Nodes lists all of a gang's.
	Node     string     `json:"node"`
	Nodes    []string   `json:"nodes,omitempty"`
	Started  *time.Time `json:"started"`
	Finished *time.Time `json:"finished"`
	// ExitCode is 128 plus the signal for a process that was killed. It is nil while it runs, or if it was lost.
	ExitCode *int   `json:"exit_code"`
	Reason   string `json:"reason"`
	// FailedMember is the one whose failure has ended a gang.
	FailedMember string  `json:"failed_member,omitempty"`
	CPUSeconds   float64 `json:"cpu_seconds"`
	// PeakMemoryMiB is nil for an attempt that was too short and too small to measure.
	PeakMemoryMiB *float64 `json:"peak_memory_mib"`
}

func decodeAttempt(a *pb.Attempt) Attempt {
	attempt := Attempt{
		Node: a.Node, Nodes: a.Nodes, FailedMember: a.MemberName,
		Started: instant(a.Started), Finished: instant(a.Finished), Reason: a.Reason,
		CPUSeconds: time.Duration(a.CpuTime).Seconds(),
	}
	if a.ExitCode != nil {
		attempt.ExitCode = new(int(*a.ExitCode))
	}
	if a.PeakMemoryKib > 0 {
		attempt.PeakMemoryMiB = new(float64((a.PeakMemoryKib*10+1023)/1024) / 10)
	}
	return attempt
}

// Task is a task, with its latest attempt.
type Task struct {
	Job   int    `json:"job"`
	Index int64  `json:"index"`
	Name  string `json:"name"`
	Item  string `json:"item"`
	State State  `json:"state"`
	Attempt
	Attempts int `json:"attempts"`
	// Earlier has the attempts before the latest.
	Earlier []Attempt `json:"earlier,omitempty"`
}

func decodeTask(t *pb.Task) Task {
	task := Task{Job: int(t.Job), Index: t.Index, Name: t.Name, Item: string(t.Item), State: decodeState(t.State), Attempts: len(t.Attempts)}
	if n := len(t.Attempts); n > 0 {
		task.Attempt, task.Earlier = decodeAttempt(t.Attempts[n-1]), convert(t.Attempts[:n-1], decodeAttempt)
	}
	task.Reason = t.Reason
	return task
}

// Submission is the answer to Submit.
type Submission struct {
	Job     Job
	Resumed bool
	// Warnings say why tasks cannot run as things stand.
	Warnings []string
	// Cursor makes Watch leave out what a resumed job wrote before.
	Cursor int64
}

// Submit returns once the job is stored.
func (c *Client) Submit(ctx context.Context, job JobSpec) (Submission, error) {
	encoded, err := job.encodeChecked()
	if err != nil {
		return Submission{}, err
	}
	encoded.Origin = origin.Own()
	parent, _ := taskenv.Enclosing()
	if !c.dir.Is(os.Getenv(workspace.Variable)) {
		parent = 0
	}
	request := &pb.SubmitRequest{Request: remote.NewRequestID(), Spec: encoded, Resume: job.Resume, MustFit: job.MustFit, Parent: parent}
	response, err := c.submit(ctx, request)
	if err != nil {
		return Submission{}, err
	}
	return Submission{decodeJob(response.Job), response.Resumed, response.Warnings, response.Cursor}, nil
}

// Cancel cancels the target's unfinished tasks, and returns how many there were. Running ones may take their grace
// time to end.
func (c *Client) Cancel(ctx context.Context, target string) (int64, error) {
	response, err := change(ctx, c, c.server.Cancel, &pb.ChangeRequest{Request: remote.NewRequestID(), Target: text.Valid(target)})
	return response.GetTasks(), err
}

// Forget drops finished jobs and their output for good, all or none. It describes any room that it could not free.
func (c *Client) Forget(ctx context.Context, jobs ...int) (warnings []string, err error) {
	if !areCounts(jobs...) {
		return nil, invalid(errors.New("a job's number is negative or too large"))
	}
	response, err := change(ctx, c, c.server.Forget, &pb.ForgetRequest{Jobs: convert(jobs, func(id int) uint32 { return uint32(id) })})
	return response.GetWarnings(), err
}

// Retry runs the target's failed and cancelled tasks again, and returns how many there were.
func (c *Client) Retry(ctx context.Context, target string) (int64, error) {
	response, err := change(ctx, c, c.server.Retry, &pb.ChangeRequest{Request: remote.NewRequestID(), Target: text.Valid(target)})
	return response.GetTasks(), err
}

// Jobs lists all jobs, oldest first.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	list, err := read(ctx, c, pbconnect.ReaderClient.ListJobs, &pb.Empty{})
	return convert(list.GetJobs(), decodeJob), err
}

// Tasks yields the target's tasks in index order: all, or those in the given states.
func (c *Client) Tasks(ctx context.Context, target string, states ...State) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		if i := slices.IndexFunc(states, func(s State) bool { return s.encode() == 0 }); i >= 0 {
			yield(Task{}, invalid(fmt.Errorf("%q is not a task's state", states[i])))
			return
		}
		for page, err := range c.pages(ctx, &pb.ListTasksRequest{Target: text.Valid(target), States: convert(states, State.encode)}) {
			if err != nil {
				yield(Task{}, err)
				return
			}
			for _, task := range page.Tasks {
				if !yield(decodeTask(task), nil) {
					return
				}
			}
		}
	}
}

func (c *Client) pages(ctx context.Context, request *pb.ListTasksRequest) iter.Seq2[*pb.TaskList, error] {
	return func(yield func(*pb.TaskList, error) bool) {
		for {
			page, err := read(ctx, c, pbconnect.ReaderClient.ListTasks, request)
			if !yield(page, err) || err != nil || !page.More {
				return
			}
			if request.FinishedPrefix && len(page.Tasks) < 1000 {
				sleep(ctx, retryPause/4)
			}
			request.Target, request.FromSlot = page.Target, page.NextSlot
		}
	}
}

// Explanation says why a target waits, or how it failed.
type Explanation struct {
	Job Job `json:"job"`
	// Task is set if the target is one task.
	Task     *Task     `json:"task"`
	Reasons  []string  `json:"reasons"`
	Failures []Failure `json:"failures"`
}

// Failure is the tasks that failed in one way.
type Failure struct {
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	// Indices is for people to read, and may be cut short.
	Indices  string       `json:"indices"`
	Examples []FailedTask `json:"examples"`
}

// FailedTask is a task with the end of its standard error.
type FailedTask struct {
	Task
	Stderr string `json:"stderr"`
}

// Why explains a target.
func (c *Client) Why(ctx context.Context, target string) (Explanation, error) {
	answer, err := read(ctx, c, pbconnect.ReaderClient.Explain, &pb.Target{Target: text.Valid(target)})
	if err != nil {
		return Explanation{}, err
	}
	explanation := Explanation{Job: decodeJob(answer.Job), Reasons: append([]string{}, answer.Reasons...)}
	if answer.Task != nil {
		explanation.Task = new(decodeTask(answer.Task))
	}
	explanation.Failures = convert(answer.Failures, func(f *pb.Failure) Failure {
		examples := convert(f.Examples, func(e *pb.FailedTask) FailedTask { return FailedTask{decodeTask(e.Task), string(e.StderrTail)} })
		return Failure{f.Reason, f.Count, f.Indices, examples}
	})
	return explanation, nil
}
