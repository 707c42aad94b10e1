package mesos

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"
)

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
		case slices.Contains([]string{".", "..", "*"}, part):
			return refuse("Role '%s' cannot include '%s' as a component", role, part)
		case part[0] == '-':
			return refuse("Role component '%s' is invalid because it starts with a dash", part)
		case strings.ContainsAny(part, "\t\n\v\f\r \x7f"):
			return refuse("Role component '%s' is invalid because it contains backspace or whitespace", part)
		}
	}
	return nil
}

func validateID(name string) error {
	switch {
	case name == "":
		return refuse("ID must not be empty")
	case len(name) > 255:
		return refuse("ID must not be greater than 255 characters")
	case name == "." || name == "..":
		return refuse("'%s' is disallowed", name)
	case strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl):
		return refuse("'%s' contains invalid characters", name)
	}
	return nil
}

// validate checks what can be judged without the offer.
func (t taskInfo) validate() error {
	if err := validateID(t.TaskID.Value); err != nil {
		return err
	}
	switch {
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
			return refuse("Task's `CommandInfo` is invalid: "+
				"Environment variable '%s' of type 'VALUE' must have a value set", v.Name)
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
		return nil
	case c.Docker == nil:
		return refuse("DockerInfo 'docker' is not set for DOCKER typed ContainerInfo")
	case slices.Contains(c.Docker.Parameters, struct{ Key string }{"name"}):
		return refuse("Parameter in DockerInfo must not be 'name'")
	}
	return nil
}
