package mesos

import (
	"bytes"
	"maps"
	"slices"
	"time"
)

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

func (t *task) update(state string, details object) {
	status := object{
		"task_id": id{t.ID}, "agent_id": t.agent.id, "executor_id": id{t.ID}, "state": state,
		"source": "SOURCE_EXECUTOR", "timestamp": now(), "uuid": uuid(),
	}
	maps.Copy(status, details)
	t.State = state
	t.updates = append(t.updates, status)
	if len(t.updates) == 1 {
		t.forward()
	}
}

// forward sends the oldest update that is not acknowledged.
func (t *task) forward() {
	if len(t.updates) > 0 {
		t.sent = time.Now()
		t.reported = t.updates[0]["state"].(string)
		t.framework.stream.send("UPDATE", object{"status": t.updates[0]})
	}
}

func (f *framework) acknowledge(r *reference) {
	t := f.tasks[r.TaskID.Value]
	if t == nil || len(t.updates) == 0 {
		return
	}
	isOldestUpdate := r.AgentID == t.agent.id && bytes.Equal(r.UUID, t.updates[0]["uuid"].([]byte))
	if !isOldestUpdate {
		return
	}
	t.updates = t.updates[1:]
	t.forward()
	if !t.Live && len(t.updates) == 0 {
		delete(f.tasks, t.ID)
	}
}

// sendStatus sends an update from the master itself, which has no uuid and is never repeated.
func (f *framework) sendStatus(r reference, state, reason, message string) {
	status := object{
		"task_id": r.TaskID, "state": state, "reason": reason, "message": message,
		"source": "SOURCE_MASTER", "timestamp": now(),
	}
	if r.AgentID.Value != "" {
		status["agent_id"] = r.AgentID
	}
	f.stream.send("UPDATE", object{"status": status})
}

func (f *framework) preciseOrLost(precise string) string {
	if f.can("PARTITION_AWARE") {
		return precise
	}
	return "TASK_LOST"
}

// reconcile reports the state last forwarded, which is stale while an update is unacknowledged. Nothing marks the end
// of the answers.
func (m *Master) reconcile(f *framework, asked []reference) {
	if asked == nil {
		for name := range f.tasks {
			asked = append(asked, reference{TaskID: id{name}})
		}
	}
	const reason = "REASON_RECONCILIATION"
	for _, r := range asked {
		t := f.tasks[r.TaskID.Value]
		switch {
		case t != nil:
			r.AgentID = t.agent.id
			f.sendStatus(r, t.reported, reason, "Reconciliation: Latest task state")
		case slices.ContainsFunc(m.agents, func(a *agent) bool { return a.id == r.AgentID }):
			f.sendStatus(r, f.preciseOrLost("TASK_GONE"), reason, "Reconciliation: Task is unknown to the agent")
		default:
			f.sendStatus(r, f.preciseOrLost("TASK_UNKNOWN"), reason, "Reconciliation: Task is unknown")
		}
	}
}
