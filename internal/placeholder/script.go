package placeholder

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/lazy"
)

// Script is a shell script whose placeholders have become variables, so that no value is ever read as code.
type Script struct {
	Text string
	used []field
	// numbers are used in arithmetic, where some shells evaluate a variable's text.
	numbers []field
}

func (f field) variable() string {
	if f <= itemField {
		return []string{"MUSTER_INDEX", "MUSTER_JOB", "MUSTER_ATTEMPT", "MUSTER_ITEM"}[f]
	}
	return fmt.Sprintf("MUSTER_COLUMN_%d", f-itemField)
}

// Script rewrites each placeholder as a variable, quoted to suit the place where it stands.
func (p Pattern) Script() (Script, error) {
	var script Script
	var out ShellWriter
	for _, piece := range p {
		if out.Code(piece.literal); piece.field == noField {
			continue
		}
		switch out.shell.current() {
		case arithmetic:
			script.numbers = append(script.numbers, piece.field)
		case quotedDocument:
			return script, errors.New("a placeholder cannot stand in a here-document whose delimiter is quoted: remove the quotes")
		}
		out.Variable(piece.field.variable())
		if !slices.Contains(script.used, piece.field) {
			script.used = append(script.used, piece.field)
		}
	}
	script.Text = out.String()
	return script, nil
}

var wholeNumber = lazy.Regexp(`^[+-]?\d+$`)

// Variables returns those that carry one task's columns, as NAME=VALUE.
func (s Script) Variables(values Values) ([]string, error) {
	for _, f := range s.numbers {
		if value := values.of(f); !wholeNumber().MatchString(value) {
			return nil, fmt.Errorf("the value %q is used in $((...)) but is not a whole number", value)
		}
	}
	return s.assignments(values, true), nil
}

// Implied returns the other variables that the script reads. Every task has them anyway.
func (s Script) Implied(values Values) []string { return s.assignments(values, false) }

func (s Script) assignments(values Values, columns bool) []string {
	var variables []string
	for _, f := range s.used {
		if isColumn := f > itemField; isColumn == columns {
			variables = append(variables, f.variable()+"="+values.of(f))
		}
	}
	return variables
}
