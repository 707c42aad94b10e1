package placeholder

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Script is a shell script whose placeholders have become variables, so that no value is ever read as code.
type Script struct {
	Text string
	used []variable
	// numbers are used in arithmetic, where some shells evaluate a variable's text.
	numbers []reference
}

// A variable carries one placeholder's value.
type variable struct {
	name string
	reference
}

// impliedVariables are those that every task has, by the field that each carries.
var impliedVariables = [...]string{
	indexField: "MUSTER_INDEX", jobField: "MUSTER_JOB", attemptField: "MUSTER_ATTEMPT", itemField: "MUSTER_ITEM",
}

// isImplied reports whether every task has the variable anyway.
func (v variable) isImplied() bool {
	return v.field <= itemField && v.part == wholeValue && !v.hasDefault
}

// Script rewrites each placeholder as a variable, quoted to suit the place where it stands.
func (p Pattern) Script() (Script, error) {
	var script Script
	var out ShellWriter
	for _, piece := range p {
		out.Code(piece.literal)
		if piece.field == noField {
			continue
		}
		switch out.shell.current() {
		case arithmetic:
			script.numbers = append(script.numbers, piece.reference)
		case quotedDocument:
			return script, errors.New("a placeholder cannot stand in a here-document whose delimiter is quoted: " +
				"remove the quotes")
		}
		out.Variable(script.variableFor(piece.reference))
	}
	script.Text = out.String()
	return script, nil
}

// variableFor returns the name of a placeholder's variable, and adds that to the script's if it is new.
func (s *Script) variableFor(r reference) string {
	if i := slices.IndexFunc(s.used, func(v variable) bool { return v.reference == r }); i >= 0 {
		return s.used[i].name
	}
	var name string
	switch {
	case r.hasDefault:
		name = fmt.Sprintf("MUSTER_COLUMN_OR_DEFAULT_%d", len(s.used)+1)
	case r.part != wholeValue || r.element != "":
		name = fmt.Sprintf("MUSTER_COLUMN_PART_%d", len(s.used)+1)
	case r.field <= itemField:
		name = impliedVariables[r.field]
	default:
		name = fmt.Sprintf("MUSTER_COLUMN_%d", r.field-itemField)
	}
	s.used = append(s.used, variable{name, r})
	return name
}

// Variables returns those that carry one task's columns, as NAME=VALUE.
func (s Script) Variables(values Values) ([]string, error) {
	for _, r := range s.numbers {
		if err := checkNumber(r.value(values)); err != nil {
			return nil, fmt.Errorf("a value %w", err)
		}
	}
	return s.assignments(values, false), nil
}

// Implied returns the other variables that the script reads. Every task has them anyway.
func (s Script) Implied(values Values) []string { return s.assignments(values, true) }

func (s Script) assignments(values Values, implied bool) []string {
	var variables []string
	for _, v := range s.used {
		if v.isImplied() == implied {
			variables = append(variables, v.name+"="+v.value(values))
		}
	}
	return variables
}

// WithValues returns a script that sets its own variables first, for a shell that may not inherit the task's, as
// after `env -i`.
func (s Script) WithValues(values Values) (string, error) {
	variables, err := s.Variables(values)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	for _, assignment := range slices.Concat(s.Implied(values), variables) {
		name, value, _ := strings.Cut(assignment, "=")
		script.WriteString(name + "=" + text.ShellJoin(value) + "; ")
	}
	return script.String() + s.Text, nil
}
