package mesos

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// These are the parts of Mesos's v1 messages that muster reads. What it only writes is an object.

type object = map[string]any

type id struct {
	Value string `json:"value"`
}

type event struct {
	Type       string
	Subscribed struct {
		FrameworkID id      `json:"framework_id"`
		Heartbeat   float64 `json:"heartbeat_interval_seconds"`
	}
	Offers struct{ Offers []offer }
	Update struct{ Status status }
	Error  struct{ Message string }
}

type offer struct {
	ID        id
	AgentID   id `json:"agent_id"`
	Resources []resource
}

// resource keeps all its fields, because a task must repeat its reservation and allocation exactly.
type resource struct {
	Name, Role string
	Scalar     struct{ Value float64 }
	fields     object
}

func (r *resource) UnmarshalJSON(data []byte) error {
	type plain resource
	if err := json.Unmarshal(data, (*plain)(r)); err != nil {
		return err
	}
	return json.Unmarshal(data, &r.fields)
}

type status struct {
	TaskID  id     `json:"task_id"`
	AgentID id     `json:"agent_id"`
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	UUID    string `json:"uuid,omitempty"`
}

const reconciled = "REASON_RECONCILIATION"

// ended knows only the states of a framework that is not PARTITION_AWARE.
func (s status) ended() bool {
	return s.failed() || s.State == "TASK_FINISHED" || s.State == "TASK_KILLED"
}

func (s status) failed() bool {
	return slices.Contains([]string{"TASK_FAILED", "TASK_ERROR", "TASK_LOST"}, s.State)
}

// unknown is how a master answers about a task that it has no record of.
func (s status) unknown() bool {
	return s.State == "TASK_LOST" && s.Reason == reconciled && s.AgentID.Value == ""
}

func (s status) String() string {
	parts := slices.DeleteFunc([]string{s.State, s.Reason, s.Message}, func(part string) bool { return part == "" })
	return quote(strings.Join(parts, ": "))
}

// quote makes the master's words fit for one line.
func quote(words string) string { return text.Shorten(text.Printable(strings.TrimSpace(words)), 500) }

type volume struct {
	HostPath      string `json:"host_path"`
	ContainerPath string `json:"container_path"`
	Mode          string `json:"mode"`
}
