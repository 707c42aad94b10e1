package mesos

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const (
	defaultGrace  = 3 * time.Second
	retryInterval = 10 * time.Second
)

// Task is the master's record of a task.
type Task struct {
	ID, Name, Framework, FrameworkName, Role, User, Host string
	State                                                string // such as TASK_RUNNING
	CPUs, MemoryMB, GPUs                                 float64
	Container                                            json.RawMessage // the ContainerInfo, less the fields that are unknown here
	Live                                                 bool
	Sandbox                                              string // holds the files stdout and stderr
}

type task struct {
	Task
	framework       *framework
	agent           *agent
	amounts         amounts
	grace           time.Duration
	pid             int
	killed, overdue bool
	updates         []object // unacknowledged; only the first has been sent
	sent            time.Time
	reported        string
}

func (r reference) grace(otherwise time.Duration) time.Duration {
	if r.KillPolicy.Grace == nil {
		return otherwise
	}
	return time.Duration(r.KillPolicy.Grace.Nanoseconds)
}

func (m *Master) launch(o *offer, info taskInfo) error {
	f, name := o.framework, info.TaskID.Value
	needs, err := info.needs(o.role)
	switch err = cmp.Or(info.validate(), err); {
	case err != nil:
		return err
	case f.tasks[name] != nil:
		return refuse("Task has duplicate ID: %s", name)
	case info.AgentID != o.agent.id:
		return refuse("Task uses invalid agent %s while agent %s is expected", info.AgentID.Value, o.agent.id.Value)
	case !needs.within(o.amounts):
		return refuse("Total resources %v required by task and its executor is more than available %v", needs, o.amounts)
	}
	o.amounts.add(needs, -1)
	t := &task{framework: f, agent: o.agent, amounts: needs, grace: info.grace(defaultGrace), Task: Task{
		ID: name, Name: info.Name, Framework: f.ID.Value, FrameworkName: f.Name, Role: o.role, User: cmp.Or(info.Command.User, f.User),
		Host: o.agent.Host, CPUs: float64(needs["cpus"]) / 1000, MemoryMB: float64(needs["mem"]) / 1000, GPUs: float64(needs["gpus"]) / 1000,
		Container: info.Container, Live: true,
		Sandbox: filepath.Join(m.dir, "slaves", o.agent.id.Value, "frameworks", f.ID.Value, "executors", name, "runs", uuidText()),
	}}
	f.tasks[name] = t
	m.tasks = append(m.tasks, t)
	t.update("TASK_STARTING", nil)
	cmd, err := t.start(info)
	if err != nil {
		t.end("TASK_FAILED", object{"message": err.Error()})
		return nil
	}
	t.pid = cmd.Process.Pid
	t.update("TASK_RUNNING", nil)
	if info.Limit != nil {
		time.AfterFunc(time.Duration(info.Limit.Nanoseconds), func() { m.locked(func() { t.overdue = true; m.kill(t, 0) }) })
	}
	m.running.Go(func() {
		_ = cmd.Wait()
		site.Destroy(t.mark(), t.pid) // The container goes when the command does.
		m.locked(func() { t.exited(cmd.ProcessState.Sys().(syscall.WaitStatus)) })
	})
	return nil
}

func (t *task) mark() string { return "MESOS_SANDBOX=" + t.Sandbox }

func (t *task) start(info taskInfo) (*exec.Cmd, error) {
	c := info.Command
	if c.Value == "" {
		return nil, refuse("Command of task '%s' is not specified", t.ID)
	}
	// A shell command's arguments are ignored. Otherwise they are the whole of argv, from argv[0].
	cmd := exec.Command("/bin/sh", "-c", c.Value)
	if c.Shell != nil && !*c.Shell {
		cmd = exec.Command(c.Value)
		cmd.Args = c.Arguments
		// Docker is given the value and then the arguments (src/docker/docker.cpp).
		var container struct{ Type string }
		if _ = json.Unmarshal(t.Container, &container); container.Type == "DOCKER" {
			cmd.Args = append([]string{c.Value}, c.Arguments...)
		}
	}
	cmd.Dir, cmd.SysProcAttr = t.Sandbox, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LIBPROCESS_IP=127.0.0.1", "LIBPROCESS_PORT=0", "MESOS_DIRECTORY=" + t.Sandbox,
		"MESOS_FRAMEWORK_ID=" + t.Framework, "MESOS_EXECUTOR_ID=" + t.ID, "MESOS_SLAVE_ID=" + t.agent.id.Value,
	}
	for _, v := range c.Environment.Variables {
		cmd.Env = append(cmd.Env, v.Name+"="+*v.Value)
	}
	cmd.Env = append(cmd.Env, t.mark())
	if err := os.MkdirAll(t.Sandbox, 0o750); err != nil {
		return nil, err
	}
	stdout, errOut := os.Create(filepath.Join(t.Sandbox, "stdout"))
	stderr, errErr := os.Create(filepath.Join(t.Sandbox, "stderr"))
	defer func() { _, _ = stdout.Close(), stderr.Close() }()
	if err := errors.Join(errOut, errErr); err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	return cmd, cmd.Start()
}

// kill signals the whole tree, not just the command.
func (m *Master) kill(t *task, grace time.Duration) {
	if !t.Live {
		return
	}
	if !t.killed {
		if t.framework.can("TASK_KILLING_STATE") {
			t.update("TASK_KILLING", nil)
		}
		site.Signal(t.mark(), syscall.SIGTERM, t.pid)
	}
	t.killed = true
	time.AfterFunc(grace, func() {
		m.locked(func() {
			if t.Live {
				site.Signal(t.mark(), syscall.SIGKILL, t.pid)
			}
		})
	})
}

func (t *task) exited(status syscall.WaitStatus) {
	state, details := "TASK_FAILED", object{"message": fmt.Sprint("Command exited with status ", status.ExitStatus())}
	if status.Signaled() {
		name := status.Signal().String()
		details["message"] = "Command terminated with signal " + strings.ToUpper(name[:1]) + name[1:]
	}
	switch {
	case t.overdue:
		details["reason"] = "REASON_MAX_COMPLETION_TIME_REACHED"
	case t.killed:
		state = "TASK_KILLED"
	case status == 0:
		state = "TASK_FINISHED"
	}
	t.end(state, details)
}

func (t *task) end(state string, details object) {
	t.Live = false
	t.agent.free.add(t.amounts, 1)
	t.update(state, details)
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

func (t *task) update(state string, details object) {
	status := object{
		"task_id": id{t.ID}, "agent_id": t.agent.id, "executor_id": id{t.ID}, "state": state,
		"source": "SOURCE_EXECUTOR", "timestamp": now(), "uuid": uuid(),
	}
	for key, value := range details {
		status[key] = value
	}
	t.State, t.updates = state, append(t.updates, status)
	if len(t.updates) == 1 {
		t.forward()
	}
}

func (t *task) forward() {
	if len(t.updates) > 0 {
		t.sent, t.reported = time.Now(), t.updates[0]["state"].(string)
		t.framework.stream.send("UPDATE", object{"status": t.updates[0]})
	}
}

func (f *framework) acknowledge(r *reference) {
	t := f.tasks[r.TaskID.Value]
	if t == nil || r.AgentID != t.agent.id || len(t.updates) == 0 || !bytes.Equal(r.UUID, t.updates[0]["uuid"].([]byte)) {
		return
	}
	t.updates = t.updates[1:]
	t.forward()
	if !t.Live && len(t.updates) == 0 {
		delete(f.tasks, t.ID)
	}
}

// tell sends an update from the master itself, which has no uuid and is never repeated.
func (f *framework) tell(r reference, state, reason, message string) {
	status := object{"task_id": r.TaskID, "state": state, "source": "SOURCE_MASTER", "reason": reason, "message": message, "timestamp": now()}
	if r.AgentID.Value != "" {
		status["agent_id"] = r.AgentID
	}
	f.stream.send("UPDATE", object{"status": status})
}

func (f *framework) lost(precisely string) string {
	if f.can("PARTITION_AWARE") {
		return precisely
	}
	return "TASK_LOST"
}

// reconcile reports the state last forwarded, which is stale while an update is unacknowledged. Nothing marks the end of the answers.
func (m *Master) reconcile(f *framework, asked []reference) {
	if asked == nil {
		for name := range f.tasks {
			asked = append(asked, reference{TaskID: id{name}})
		}
	}
	for _, r := range asked {
		switch t := f.tasks[r.TaskID.Value]; {
		case t != nil:
			r.AgentID = t.agent.id
			f.tell(r, t.reported, "REASON_RECONCILIATION", "Reconciliation: Latest task state")
		case slices.ContainsFunc(m.agents, func(a *agent) bool { return a.id == r.AgentID }):
			f.tell(r, f.lost("TASK_GONE"), "REASON_RECONCILIATION", "Reconciliation: Task is unknown to the agent")
		default:
			f.tell(r, f.lost("TASK_UNKNOWN"), "REASON_RECONCILIATION", "Reconciliation: Task is unknown")
		}
	}
}
