package mesos

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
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
	Accept, Decline   *answer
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

type answer struct {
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

func seconds(s float64) time.Duration {
	return time.Duration(min(s, 365*24*3600) * float64(time.Second))
}

func parse(body []byte) (*call, error) {
	var value object
	if err := json.Unmarshal(body, &value); err != nil {
		return nil, refuse("Failed to parse body into JSON: %v", err)
	}
	var missing []string
	kept, err := conform(value, "Call", "", &missing)
	if err == nil && missing != nil {
		err = refuse("Missing required fields: %s", strings.Join(missing, ", "))
	}
	c := &call{}
	if err == nil {
		body, _ = json.Marshal(kept)
		err = json.Unmarshal(body, c)
	}
	if err != nil {
		return nil, refuse("Failed to convert JSON into Call protobuf: %v", err)
	}
	if err := c.validate(); err != nil {
		return nil, refuse("Failed to validate scheduler::Call: %v", err)
	}
	return c, nil
}

func (c *call) validate() error {
	absent := map[string]bool{
		"SUBSCRIBE": c.Subscribe == nil, "ACCEPT": c.Accept == nil, "DECLINE": c.Decline == nil,
		"KILL": c.Kill == nil, "ACKNOWLEDGE": c.Acknowledge == nil, "RECONCILE": c.Reconcile == nil,
	}
	switch {
	case c.Type == "":
		return refuse("Expecting 'type' to be present")
	case c.Type != "SUBSCRIBE" && c.FrameworkID == nil:
		return refuse("Expecting 'framework_id' to be present")
	case absent[c.Type]:
		return refuse("Expecting '%s' to be present", strings.ToLower(c.Type))
	case c.Type == "ACKNOWLEDGE" && len(c.Acknowledge.UUID) != 16:
		return refuse("Not a valid UUID")
	case c.Type == "SUBSCRIBE":
		if c.FrameworkID == nil {
			c.FrameworkID = &id{}
		}
		if *c.FrameworkID != c.Subscribe.Info.ID {
			return refuse("'framework_id' differs from 'subscribe.framework_info.id'")
		}
	}
	return nil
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

func (f frameworkInfo) validate(allowed []string) error {
	invalid := "'FrameworkInfo.role' is not a valid role"
	if f.can("MULTI_ROLE") {
		invalid = "'FrameworkInfo.roles' contains invalid role"
		if f.Role != nil {
			return refuse("'FrameworkInfo.role' must not be set when the framework is MULTI_ROLE capable")
		}
	} else if f.Roles != nil {
		return refuse("'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable")
	}
	for i, role := range f.roles() {
		if slices.Index(f.roles(), role) < i {
			return refuse("'FrameworkInfo.roles' contains duplicate items: { %s }", role)
		}
		if role == "*" {
			continue
		}
		if err := validateRole(role); err != nil {
			return refuse("%s: %v", invalid, err)
		}
		if allowed != nil && !slices.Contains(allowed, role) {
			return refuse("Roles { %s } are not present in the master's --roles", role)
		}
	}
	return nil
}

func validateRole(role string) error {
	switch {
	case role == "":
		return refuse("Role names cannot be the empty string")
	case role[0] == '/':
		return refuse("Role '%s' cannot start with a slash", role)
	case strings.HasSuffix(role, "/"):
		return refuse("Role '%s' cannot end with a slash", role)
	}
	for part := range strings.SplitSeq(role, "/") {
		switch {
		case part == "":
			return refuse("Role '%s' cannot contain two adjacent slashes", role)
		case part == "." || part == ".." || part == "*":
			return refuse("Role '%s' cannot include '%s' as a component", role, part)
		case part[0] == '-':
			return refuse("Role component '%s' is invalid because it starts with a dash", part)
		case strings.ContainsAny(part, "\t\n\v\f\r \x7f"):
			return refuse("Role component '%s' is invalid because it contains backspace or whitespace", part)
		}
	}
	return nil
}

// validate checks what can be judged without the offer.
func (t taskInfo) validate() error {
	name := t.TaskID.Value
	switch {
	case name == "":
		return refuse("ID must not be empty")
	case len(name) > 255:
		return refuse("ID must not be greater than 255 characters")
	case name == "." || name == "..":
		return refuse("'%s' is disallowed", name)
	case strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl):
		return refuse("'%s' contains invalid characters", name)
	case t.KillPolicy.Grace != nil && t.KillPolicy.Grace.Nanoseconds < 0:
		return refuse("Task's 'kill_policy.grace_period' must be non-negative")
	case t.Limit != nil && t.Limit.Nanoseconds < 0:
		return refuse("Task's `max_completion_time` must be non-negative")
	case t.Resources == nil:
		return refuse("Task uses no resources")
	case (t.Command == nil) == (t.Executor == nil):
		return refuse("Task should have at least one (but not both) of CommandInfo or ExecutorInfo present")
	case t.Command == nil:
		return refuse("The stand-in has no custom executors")
	}
	for _, v := range t.Command.Environment.Variables {
		if v.Value == nil {
			return refuse("Task's `CommandInfo` is invalid: Environment variable '%s' of type 'VALUE' must have a value set", v.Name)
		}
	}
	if err := validateContainer(t.Container); err != nil {
		return refuse("Task's `ContainerInfo` is invalid: %v", err)
	}
	return nil
}

func validateContainer(raw json.RawMessage) error {
	var c struct {
		Type    string
		Volumes []object
		Docker  *struct{ Parameters []struct{ Key string } }
	}
	_ = json.Unmarshal(raw, &c) // Either absent or already checked against the schema.
	for _, volume := range c.Volumes {
		if len(volume) != 3 { // The other two are the required mode and container_path.
			return refuse("Invalid volume: Only one of them should be set: 'host_path', 'image' and 'source'")
		}
		if source, ok := volume["source"].(object); ok {
			kind, _ := source["type"].(string)
			if kind == "" {
				return refuse("Invalid volume: 'source.type' is unknown")
			}
			if field := strings.ToLower(kind); source[field] == nil {
				return refuse("Invalid volume: 'source.%s' is not set for %s volume", field, kind)
			}
		}
	}
	switch {
	case c.Type != "DOCKER":
	case c.Docker == nil:
		return refuse("DockerInfo 'docker' is not set for DOCKER typed ContainerInfo")
	case slices.Contains(c.Docker.Parameters, struct{ Key string }{"name"}):
		return refuse("Parameter in DockerInfo must not be 'name'")
	}
	return nil
}

// amounts counts resources in thousandths, which is all the precision Mesos keeps.
type amounts map[string]int64

func thousandths(x float64) int64 { return int64(math.Round(x * 1000)) }

func (a amounts) add(b amounts, sign int64) {
	for name, n := range b {
		a[name] += sign * n
	}
}

func (a amounts) within(b amounts) bool {
	for name, n := range a {
		if n > b[name] {
			return false
		}
	}
	return true
}

// needs totals the resources. Those reserved for a role, or allocated to another, get a name that no offer has.
func (t taskInfo) needs(role string) (amounts, error) {
	total := amounts{}
	for _, r := range t.Resources {
		if r.Type != "SCALAR" || r.Scalar == nil || r.Scalar.Value < 0 {
			return nil, refuse("Task uses invalid resources: Invalid scalar resource")
		}
		if r.Allocation != nil && r.Allocation.Role != role {
			r.Name += "(allocated: " + r.Allocation.Role + ")"
		}
		if r.Role != "" && r.Role != "*" {
			r.Name += "(reservations: [(STATIC," + r.Role + ")])"
		}
		total[r.Name] += thousandths(r.Scalar.Value)
	}
	if total["gpus"]%1000 != 0 {
		return nil, refuse("Task uses invalid resources: The 'gpus' resource must be an unsigned integer")
	}
	return total, nil
}
