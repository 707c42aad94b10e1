// Package taskfilter says what an expression can ask of a task: its own attributes, and its columns.
package taskfilter

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// rowPrefix goes before a column whose name means something else.
const rowPrefix = "row_"

// words are those of the language.
var words = strings.Fields("true false undefined error is isnt currenttime")

func ownAttributes() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[view.Task]()) {
		if !field.Anonymous && field.Tag.Get("attribute") != "-" {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}

// Name is what an expression calls one of the columns.
func Name(column string, columns []string) string {
	name := placeholder.Canonical(column)
	if !slices.Contains(ownAttributes(), name) && !slices.Contains(words, name) {
		return name
	}
	isTaken := func(other string) bool { return placeholder.Canonical(other) == name }
	for slices.ContainsFunc(columns, isTaken) {
		name = rowPrefix + name
	}
	return name
}

// Filter is an expression on the tasks of one target.
type Filter struct {
	*attribute.Filter
	columns []column
}

type column struct {
	// key is the column's in a task, and name in the expression.
	key, name string
	// isText is set if the expression compares it only with strings, so that "007" is not 7.
	isText bool
}

// New takes all the columns that the tasks may have.
func New(filter *attribute.Filter, columns []string) *Filter {
	f := &Filter{Filter: filter}
	for _, key := range columns {
		name := Name(key, columns)
		literals := filter.StringsBeside(name)
		hasString := slices.ContainsFunc(literals, func(s string) bool { return strings.HasPrefix(s, `"`) })
		f.columns = append(f.columns, column{key, name, hasString && !slices.ContainsFunc(literals, IsNumber)})
	}
	return f
}

// Ad returns a task's attributes.
func (f *Filter) Ad(task view.Task) classad.Ad {
	ad := attribute.Listed(task)
	for _, c := range f.columns {
		cell, has := task.Columns[c.key]
		switch {
		case has && c.isText:
			ad.Set(c.name, classad.String(cell))
		case has:
			ad.Set(c.name, valueOf(cell))
		}
	}
	return ad
}

var number = lazy.Regexp(`^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$`)

// IsNumber reports whether a cell is a plain number.
func IsNumber(cell string) bool { return number().MatchString(cell) }

// valueOf also reads numbers that the language would not take as literals, such as 007 and +1.
func valueOf(cell string) classad.Value {
	if !IsNumber(cell) {
		return classad.Literal(cell)
	}
	if whole, err := strconv.ParseInt(cell, 10, 64); err == nil {
		return classad.Int(whole)
	}
	if fraction, err := strconv.ParseFloat(cell, 64); err == nil {
		return classad.Real(fraction)
	}
	return classad.String(cell)
}

// Ambiguity describes a name in the expression that is both a task's own attribute and a column, or returns nil.
func (f *Filter) Ambiguity() error {
	for name, hasScope := range f.References() {
		for _, c := range f.columns {
			plain := placeholder.Canonical(c.key)
			if !hasScope && c.name != plain && strings.EqualFold(name, plain) {
				return fmt.Errorf("%s is both the task's own attribute and a column: "+
					"write MY.%[1]s for the first, or %s for the column", name, c.name)
			}
		}
	}
	return nil
}

// Check refuses an expression that may not mean what it seems to, before tasks are changed by it.
func (f *Filter) Check() error {
	known := ownAttributes()
	for _, c := range f.columns {
		known = append(known, c.name)
	}
	for name := range f.References() {
		lower := strings.ToLower(name)
		if !slices.Contains(known, lower) && !slices.Contains(words, lower) {
			hint := cmp.Or(text.Suggest(lower, known), ": `muster tasks JOB --json` shows what they have")
			return fmt.Errorf("the tasks have no attribute or column %s%s", name, hint)
		}
	}
	return f.Ambiguity()
}
