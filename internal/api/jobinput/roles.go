package jobinput

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/option"
)

// ownKeysOfRoles describe a role itself. Its other keys override the task's.
var ownKeysOfRoles = []string{"name", "ranks", "service", "soft-mem"}

func keysOfRoles() []string {
	keys := append(slices.Clone(ownKeysOfRoles), commandKey)
	for _, o := range option.Table {
		if o.Scope == option.OfRole {
			keys = append(keys, o.Name)
		}
	}
	return keys
}

// roleError is a fault under the [[role]] heading of that number.
type roleError struct {
	role int
	key  string
	error
}

func setRoles(d *option.Draft, tables []table) error {
	var roles []option.Role
	for number, keys := range tables {
		role := option.Role{Size: 1, Edit: func(member *option.Draft) error { return overrideTask(member, keys) }}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if err := setRoleKey(&role, key, keys[key]); err != nil {
				return roleError{number, key, err}
			}
		}
		if role.Name == "" {
			return roleError{number, "", errors.New("every [[role]] needs a name")}
		}
		roles = append(roles, role)
	}
	d.ReplaceRoles(roles)
	return nil
}

// setRoleKey only checks a key that overrides the task's.
func setRoleKey(role *option.Role, key string, value any) error {
	if known := keysOfRoles(); !slices.Contains(known, key) {
		return fmt.Errorf("%q is not a key of a role, which has %s%s",
			key, strings.Join(known, ", "), text.Suggest(key, known))
	}
	if !slices.Contains(ownKeysOfRoles, key) {
		return applyKey(option.NewDraft(), key, value, true)
	}
	word, err := tomlfile.Scalar(value)
	switch {
	case err != nil:
	case key == "name":
		role.Name = word
	case key == "ranks":
		role.Size, err = option.Count(0)(word)
	case key == "service":
		role.Service, err = option.ParseSwitch(word)
	default:
		role.SoftMemory, err = option.ParseSwitch(word)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func overrideTask(member *option.Draft, keys table) error {
	// The task's "shell" is about the task's command.
	if keys[commandKey] != nil {
		member.Task.Shell = false
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if slices.Contains(ownKeysOfRoles, key) {
			continue
		}
		if err := applyKey(member, key, keys[key], true); err != nil {
			return err
		}
	}
	return nil
}
