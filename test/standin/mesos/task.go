package mesos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	// State is Mesos's word, such as TASK_RUNNING.
	State                string
	CPUs, MemoryMB, GPUs float64
	// Container is the ContainerInfo, less the fields that are unknown here.
	Container json.RawMessage
	Live      bool
	// Sandbox holds the files stdout and stderr.
	Sandbox string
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

// admit checks a task against its offer, and returns what it needs.
func (o *offer) admit(info taskInfo) (amounts, error) {
	if err := info.validate(); err != nil {
		return nil, err
	}
	needs, err := info.needs(o.role)
	if err != nil {
		return nil, err
	}
	switch {
	case o.framework.tasks[info.TaskID.Value] != nil:
		return nil, refuse("Task has duplicate ID: %s", info.TaskID.Value)
	case info.AgentID != o.agent.id:
		return nil, refuse("Task uses invalid agent %s while agent %s is expected", info.AgentID.Value, o.agent.id.Value)
	case !needs.within(o.amounts):
		return nil, refuse("Total resources %v required by task and its executor is more than available %v",
			needs, o.amounts)
	}
	return needs, nil
}

func (m *Master) newTask(o *offer, info taskInfo, needs amounts) *task {
	f := o.framework
	record := Task{
		ID:            info.TaskID.Value,
		Name:          info.Name,
		Framework:     f.ID.Value,
		FrameworkName: f.Name,
		Role:          o.role,
		User:          cmp.Or(info.Command.User, f.User),
		Host:          o.agent.Host,
		CPUs:          needs.of("cpus"),
		MemoryMB:      needs.of("mem"),
		GPUs:          needs.of("gpus"),
		Container:     info.Container,
		Live:          true,
		Sandbox: filepath.Join(m.dir, "slaves", o.agent.id.Value, "frameworks", f.ID.Value,
			"executors", info.TaskID.Value, "runs", uuidText()),
	}
	return &task{Task: record, framework: f, agent: o.agent, amounts: needs, grace: info.grace(defaultGrace)}
}

// launch fails only if the task is invalid. One that cannot start gets an update that says so.
func (m *Master) launch(o *offer, info taskInfo) error {
	needs, err := o.admit(info)
	if err != nil {
		return err
	}
	o.amounts.subtract(needs)
	t := m.newTask(o, info, needs)
	o.framework.tasks[t.ID] = t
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
		time.AfterFunc(time.Duration(info.Limit.Nanoseconds), func() {
			m.locked(func() {
				t.overdue = true
				m.kill(t, 0)
			})
		})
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
		_ = json.Unmarshal(t.Container, &container)
		if container.Type == "DOCKER" {
			cmd.Args = append([]string{c.Value}, c.Arguments...)
		}
	}
	cmd.Dir = t.Sandbox
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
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
	stdout, err := os.Create(filepath.Join(t.Sandbox, "stdout"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdout.Close() }()
	stderr, err := os.Create(filepath.Join(t.Sandbox, "stderr"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	cmd.Stdout = stdout
	cmd.Stderr = stderr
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
	state := "TASK_FAILED"
	details := object{"message": fmt.Sprint("Command exited with status ", status.ExitStatus())}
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
	t.agent.free.add(t.amounts)
	t.update(state, details)
}
