package option

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// These are the setters and getters of the options that do more than store a value.

func setArray(d *Draft, s string) (err error) {
	d.Entry.Array, d.Entry.MaxRunning, err = spec.ParseArray(s)
	return err
}

func getArray(d *Draft) []any {
	if len(d.Entry.Array) == 0 {
		return nil
	}
	return []any{spec.FormatArray(d.Entry.Array)}
}

func setEachFormat(d *Draft, s string) (err error) {
	d.EachFormat, err = each.ParseFormat(s)
	return err
}

// WithResource reads NAME=N into a copy of named resources.
func WithResource(named map[string]int64, s string) (map[string]int64, error) {
	name, digits, _ := strings.Cut(s, "=")
	count, err := strconv.ParseUint(digits, 10, 36)
	if err != nil {
		return named, fmt.Errorf("%q must be written NAME=N, with a whole number", s)
	}
	more := map[string]int64{}
	maps.Copy(more, named)
	more[name] = int64(count)
	return more, spec.CheckName("a resource", name)
}

func addResource(d *Draft, s string) (err error) {
	name, count, _ := strings.Cut(s, "=")
	delete(d.Sizing.Named, name)
	if spec.HasPlaceholder(count) {
		if d.Sizing.Named == nil {
			d.Sizing.Named = map[string]string{}
		}
		d.Sizing.Named[name] = text.Valid(count)
		s = name + "=0"
	}
	d.Task.Needs.Named, err = WithResource(d.Task.Needs.Named, s)
	return err
}

func getResources(d *Draft) (values []any) {
	named := d.Task.Needs.Named
	for _, name := range slices.Sorted(maps.Keys(named)) {
		values = append(values, name+"="+cmp.Or(d.Sizing.Named[name], fmt.Sprint(named[name])))
	}
	return values
}

func addRequirement(d *Draft, s string) error {
	if _, err := attribute.Parse(s); err != nil {
		return err
	}
	if d.Task.Require != "" {
		s = "(" + d.Task.Require + ") && (" + s + ")"
	}
	d.Task.Require = text.Valid(s)
	return nil
}

func getRequirement(d *Draft) []any {
	if d.Task.Require == "" {
		return nil
	}
	return []any{d.Task.Require}
}

// addRole only changes the size of a role that a job file has described.
func addRole(d *Draft, s string) error {
	name, digits, hasSize := strings.Cut(s, "=")
	if !hasSize {
		return fmt.Errorf("%q must be written NAME=N, such as worker=4", s)
	}
	size, err := Count(0)(digits)
	if err != nil {
		return err
	}
	described := slices.IndexFunc(d.Roles, func(role Role) bool { return role.Name == name && role.Edit != nil })
	if described >= 0 {
		d.Roles[described].Size = size
	} else {
		d.Roles = append(d.Roles, Role{Name: name, Size: size})
	}
	return nil
}
