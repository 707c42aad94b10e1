package mesos

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

type object = map[string]any

type id struct {
	Value string `json:"value"`
}

type call struct {
	Type        string
	FrameworkID *id `json:"framework_id"`
	Subscribe   *struct {
		Info       frameworkInfo `json:"framework_info"`
		Suppressed []string      `json:"suppressed_roles"`
	}
	Accept, Decline   *offerAnswer
	Revive, Suppress  struct{ Roles []string }
	Kill, Acknowledge *reference
	Reconcile         *struct{ Tasks []reference }
}

type frameworkInfo struct {
	ID              id
	User, Name      string
	Role            *string
	Roles           []string
	FailoverTimeout float64 `json:"failover_timeout"`
	Capabilities    []struct{ Type string }
}

type offerAnswer struct {
	OfferIDs   []id `json:"offer_ids"`
	Operations []struct {
		Type   string
		Launch struct {
			Tasks []taskInfo `json:"task_infos"`
		}
	}
	Filters struct {
		RefuseSeconds *float64 `json:"refuse_seconds"`
	}
}

type duration struct{ Nanoseconds float64 }

// reference holds the fields shared by the messages that name a task.
type reference struct {
	TaskID     id `json:"task_id"`
	AgentID    id `json:"agent_id"`
	UUID       []byte
	KillPolicy struct {
		Grace *duration `json:"grace_period"`
	} `json:"kill_policy"`
}

type taskInfo struct {
	reference
	Name      string
	Resources []struct {
		Name, Type, Role string
		Scalar           *struct{ Value float64 }
		Allocation       *struct{ Role string } `json:"allocation_info"`
	}
	Command *struct {
		Shell       *bool
		Value, User string
		Arguments   []string
		Environment struct {
			Variables []struct {
				Name  string
				Value *string
			}
		}
	}
	Executor, Container json.RawMessage
	Limit               *duration `json:"max_completion_time"`
}

// seconds gives at most a year, so that a duration cannot overflow.
func seconds(s float64) time.Duration {
	return time.Duration(min(s, 365*24*3600) * float64(time.Second))
}

// decode reads a call as Mesos would, through its protobuf schema.
func decode(value object) (*call, error) {
	var missing []string
	kept, err := conform(value, "Call", "", &missing)
	if err != nil {
		return nil, err
	}
	if missing != nil {
		return nil, refuse("Missing required fields: %s", strings.Join(missing, ", "))
	}
	body, _ := json.Marshal(kept)
	c := &call{}
	return c, json.Unmarshal(body, c)
}

func parse(body []byte) (*call, error) {
	var value object
	if err := json.Unmarshal(body, &value); err != nil {
		return nil, refuse("Failed to parse body into JSON: %v", err)
	}
	c, err := decode(value)
	if err != nil {
		return nil, refuse("Failed to convert JSON into Call protobuf: %v", err)
	}
	if err := c.validate(); err != nil {
		return nil, refuse("Failed to validate scheduler::Call: %v", err)
	}
	return c, nil
}

func (f frameworkInfo) can(capability string) bool {
	return slices.Contains(f.Capabilities, struct{ Type string }{capability})
}

// roles is empty for a MULTI_ROLE framework that names none, and such a framework is offered nothing.
func (f frameworkInfo) roles() []string {
	switch {
	case f.can("MULTI_ROLE"):
		return f.Roles
	case f.Role != nil:
		return []string{*f.Role}
	}
	return []string{"*"}
}
