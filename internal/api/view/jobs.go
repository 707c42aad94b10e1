package view

import (
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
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

// StateOf decodes one.
func StateOf(state pb.TaskState) State {
	return State(strings.ToLower(strings.TrimPrefix(state.String(), statePrefix)))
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

// CountsOf decodes one.
func CountsOf(n *pb.TaskCounts) Counts {
	return Counts{
		Tasks:   n.Waiting + n.Running + n.Succeeded + n.Failed + n.Cancelled,
		Waiting: n.Waiting, Running: n.Running, Succeeded: n.Succeeded, Failed: n.Failed, Cancelled: n.Cancelled,
	}
}

// Ended counts the tasks that have succeeded, failed or been cancelled.
func Ended(n Counts) int64 { return n.Tasks - n.Waiting - n.Running }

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
	// Replaces is the job that it is an edit of, and ReplacedBy the edit that has taken its place. Either may be 0.
	Replaces   int `json:"replaces,omitempty"`
	ReplacedBy int `json:"replaced_by,omitempty"`
}

// JobOf decodes one.
func JobOf(j *pb.Job) Job {
	return Job{
		ID: int(j.Id), Name: j.Name, State: StateOf(j.State), Counts: CountsOf(j.Tasks), Command: text.Strings(j.Command),
		Submitted: instant(j.Submitted), Started: instant(j.Started), Finished: instant(j.Finished),
		Replaces: int(j.Replaces), ReplacedBy: int(j.ReplacedBy),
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
	// GPUBusy is the mean over its GPUs, from 0 to 1, and PeakGPUMemoryMiB the most on any one. While it runs, they are
	// the figures so far. Either is nil if the driver has not told.
	GPUBusy          *float64 `json:"gpu_busy,omitempty"`
	PeakGPUMemoryMiB *int64   `json:"peak_gpu_memory_mib,omitempty"`
	// Alternative is 0 if it got the task's own needs, and 1 for the first --or. It is nil if there was no choice.
	Alternative *int `json:"alternative,omitempty"`
}

// AttemptOf decodes one.
func AttemptOf(a *pb.Attempt) Attempt {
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
	attempt.GPUBusy, attempt.PeakGPUMemoryMiB = gpuUseOf(a.GpuUse)
	if a.HasAlternatives || a.Alternative > 0 {
		attempt.Alternative = new(int(a.Alternative))
	}
	return attempt
}

// Task is a task, with its latest attempt.
type Task struct {
	Job   int    `json:"job"`
	Index int64  `json:"index"`
	Name  string `json:"name"`
	Item  string `json:"item"`
	// Columns has the task's row of its table or grid, as text.
	Columns map[string]string `json:"columns,omitempty" attribute:"-" secret:"cells"`
	State   State             `json:"state"`
	Attempt
	Attempts int `json:"attempts"`
	// Earlier has the attempts before the latest.
	Earlier []Attempt `json:"earlier,omitempty"`
}

// TaskOf decodes one.
func TaskOf(t *pb.Task) Task {
	task := Task{
		Job: int(t.Job), Index: t.Index, Name: t.Name, Item: string(t.Item),
		State: StateOf(t.State), Attempts: len(t.Attempts),
	}
	if n := len(t.Attempts); n > 0 {
		task.Attempt, task.Earlier = AttemptOf(t.Attempts[n-1]), All(t.Attempts[:n-1], AttemptOf)
	}
	// A success that a retry has undone is not how the task stands.
	hasExitedWell := task.ExitCode != nil && *task.ExitCode == 0
	if hasExitedWell && (task.State == Waiting || task.State == Cancelled) && !t.Attempts[task.Attempts-1].Interrupted {
		task.Attempt, task.Earlier = Attempt{}, append(task.Earlier, task.Attempt)
	}
	task.Reason = t.Reason
	if len(t.Cells) > 0 {
		task.Columns = make(map[string]string, len(t.Cells))
	}
	for _, cell := range t.Cells {
		task.Columns[cell.Column] = string(cell.Value)
	}
	return task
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
	// Error is the line that says most of what the first example wrote. The others' differ only in numbers and items.
	Error string `json:"error"`
	// Mixed is set for the tasks that ended so and are in no other group. Their errors may differ.
	Mixed bool `json:"mixed,omitempty"`
	// Uncompared counts those whose errors have not been read.
	Uncompared int64 `json:"uncompared,omitempty"`
}

// FailedTask is a task with the end of its standard error.
type FailedTask struct {
	Task
	Stderr string `json:"stderr"`
}

// EncodeState returns 0 for a word that is no state.
func EncodeState(s State) pb.TaskState {
	return pb.TaskState(pb.TaskState_value[statePrefix+strings.ToUpper(string(s))])
}

// ExplanationOf decodes one.
func ExplanationOf(answer *pb.Explanation) Explanation {
	explanation := Explanation{
		Job: JobOf(answer.Job), Reasons: notNil(answer.Reasons), Failures: All(answer.Failures, failureOf),
	}
	if answer.Task != nil {
		explanation.Task = new(TaskOf(answer.Task))
	}
	return explanation
}

func failureOf(f *pb.Failure) Failure {
	examples := All(f.Examples, func(e *pb.FailedTask) FailedTask {
		return FailedTask{TaskOf(e.Task), string(e.StderrTail)}
	})
	return Failure{f.Reason, f.Count, f.Indices, examples, f.Error, f.IsMixed, f.Uncompared}
}

// Caveat says how far the tasks of a failure may differ. It is "" if all have one error.
func Caveat(f Failure) string {
	switch {
	case f.Mixed && f.Uncompared == f.Count:
		return "their errors were not compared"
	case f.Mixed && f.Uncompared > 0:
		return "other errors; " + text.Number(f.Uncompared) + " were not compared"
	case f.Mixed:
		return "various other errors"
	case f.Uncompared > 0:
		return "alike in the " + text.Number(f.Count-f.Uncompared) + " that were compared"
	}
	return ""
}
