// Package option has the one table of job options. Flags, job files, Python's keywords, the Go client, records and the
// rule for resuming all come from it.
//
// To add an option:
//
//  1. Add its field to proto/muster/v1/model.proto, and run `make generate`.
//  2. Add a row to Table, in table.go.
//  3. Write the code that acts on the field: in core for when and where a task runs, in node/agent for how.
//
// Tests then name what else is missing: a tagged field in client.TaskSpec, and a mention in docs/reference.md.
package option

import (
	"fmt"
	"slices"
)

// Scope says where an option may be given.
type Scope int

const (
	// OfTask options may differ between a job's entries.
	OfTask Scope = iota
	// OfRole options may also differ between the roles of a gang.
	OfRole
	// OfJob options are the same for all entries.
	OfJob
	// OfJobOrTask options are the job's at the top, and an entry's own inside it.
	OfJobOrTask
)

// Option is a job flag, and a key of a job file.
type Option struct {
	Name string
	// Value names the value in help. It is "" for a switch.
	Value, Help string
	Scope       Scope
	// Repeats is set if values add up, and Keyed if they are NAME=VALUE.
	Repeats, Keyed bool
	// IsWork is set if another value makes other tasks, so that a resume is an edit. Other options are only settings.
	IsWork bool

	field field
}

// A field is how an option's text gets into a draft, and out again.
type field struct {
	set func(d *Draft, value string) error
	// get is nil for an option that leaves no value of its own behind.
	get func(d *Draft) []any
}

// Named finds an option.
func Named(name string) (Option, bool) {
	i := slices.IndexFunc(Table, func(option Option) bool { return option.Name == name })
	if i < 0 {
		return Option{}, false
	}
	return Table[i], true
}

// Set gives a draft a value, as the user writes it.
func (o Option) Set(d *Draft, value string) error { return o.field.set(d, value) }

// Check returns the fault in a value.
func (o Option) Check(value string) error { return o.Set(NewDraft(), value) }

// Get returns the values that would make Set give the draft what it has. Each is a string, a number or a bool.
func (o Option) Get(d *Draft) []any {
	if o.field.get == nil {
		return nil
	}
	return o.field.get(d)
}

// Setting is an option with one value.
type Setting struct {
	Option Option
	Value  string
}

// Apply names the flag in its error.
func (s Setting) Apply(d *Draft) error {
	if err := s.Option.Set(d, s.Value); err != nil {
		return fmt.Errorf("--%s: %w", s.Option.Name, err)
	}
	return nil
}
