package view

import (
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// TaskDetails is a task as its latest attempt had it. One that waits is as its next attempt will have it.
type TaskDetails struct {
	Job     int               `json:"job"`
	Index   int64             `json:"index"`
	Name    string            `json:"name"`
	Item    string            `json:"item"`
	Columns map[string]string `json:"columns,omitempty" secret:"cells"`
	State   State             `json:"state"`
	Reason  string            `json:"reason"`
	// Process is a gang's first member.
	Process
	// Members has up to the first 1,000 of a gang, and the one that has failed. Size counts them all.
	Members []Process `json:"members,omitempty"`
	Size    int       `json:"size,omitempty"`
	Request Request   `json:"request"`
	// Attempts has the oldest first.
	Attempts []AttemptDetails `json:"attempts"`
}

// Process is what a task, or one member of a gang, runs. Secrets are masked in its Command and Env.
type Process struct {
	// Member is ROLE:RANK.
	Member string `json:"member,omitempty"`
	Node   string `json:"node"`
	// Command is for bash, with the values filled in.
	Command string `json:"command" secret:"masked"`
	Folder  string `json:"folder"`
	// Env has what --env has set.
	Env   map[string]string `json:"env"`
	Image string            `json:"image"`
	// These are the paths of --stdout, --stderr and --creates.
	Stdout  string   `json:"stdout"`
	Stderr  string   `json:"stderr"`
	Creates []string `json:"creates"`
}

// Request is what an attempt has asked for. A gang's is that of all its members.
type Request struct {
	Resources
	// TimeSeconds is 0 for no limit.
	TimeSeconds float64 `json:"time_seconds"`
}

// AttemptDetails is an attempt with the end of its output. Of a gang that one member has failed, that is the member's.
type AttemptDetails struct {
	Number int `json:"number"`
	// Job has run it. It may be one that the task's own job is an edit of.
	Job int `json:"job"`
	Attempt
	Request    Request           `json:"request"`
	Env        map[string]string `json:"env"`
	StdoutTail string            `json:"stdout_tail"`
	StderrTail string            `json:"stderr_tail"`
}

// TaskDetailsOf decodes one.
func TaskDetailsOf(d *pb.TaskDetails) TaskDetails {
	task := TaskOf(d.Task)
	details := TaskDetails{
		Job: task.Job, Index: task.Index, Name: task.Name, Item: task.Item, Columns: task.Columns,
		State: task.State, Reason: task.Reason, Process: processOf(d.Processes[0]),
		Size: int(d.Members), Request: requestOf(d.Request), Attempts: []AttemptDetails{},
	}
	if d.Members > 0 {
		details.Members = All(d.Processes, processOf)
	}
	for i, more := range d.Attempts {
		attempt := d.Task.Attempts[i]
		details.Attempts = append(details.Attempts, AttemptDetails{
			Number: int(attempt.Number), Job: int(more.Job), Attempt: AttemptOf(attempt),
			Request: requestOf(more.Request), Env: variablesOf(more.Env),
			StdoutTail: string(more.StdoutTail), StderrTail: string(more.StderrTail),
		})
	}
	return details
}

func processOf(p *pb.Process) Process {
	return Process{
		Member: p.Member, Node: p.Node, Command: p.Command, Folder: string(p.Folder), Env: variablesOf(p.Env),
		Image: string(p.Image), Stdout: string(p.Stdout), Stderr: string(p.Stderr), Creates: text.Strings(p.Creates),
	}
}

func requestOf(r *pb.Request) Request {
	return Request{ResourcesOf(r.Needs), time.Duration(r.TimeLimit).Seconds()}
}

// variablesOf keeps the last value of each, as a task does.
func variablesOf(env [][]byte) map[string]string {
	variables := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(string(variable), "=")
		variables[name] = value
	}
	return variables
}
