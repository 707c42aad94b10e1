package jobinput

import (
	"errors"
	"iter"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/muster-hpc/muster/internal/base/text"
)

// noRole stands for no [[role]] in a place.
const noRole = -1

// A statement is a heading or a key of a job file, with the [[task]] and the [[role]] that it stands under.
type statement struct {
	entry, role int
	name        string
	isHeading   bool
	line        func() int
}

func (f *jobFile) statements() iter.Seq[statement] {
	return func(yield func(statement) bool) {
		var parser unstable.Parser
		parser.Reset(f.data)
		entry, role := topLevel, noRole
		for parser.NextExpression() {
			expression := parser.Expression()
			parts := expression.Key()
			if !parts.Next() {
				continue
			}
			name, place := string(parts.Node().Data), parts.Node().Raw
			// As in [[task.role]] and [task.env].
			if expression.Kind != unstable.KeyValue && name == taskKey && parts.Next() {
				name = string(parts.Node().Data)
			}
			isHeading := expression.Kind == unstable.ArrayTable
			switch {
			case isHeading && name == taskKey:
				entry++
				role = noRole
			case isHeading && name == roleKey:
				role++
			}
			if !yield(statement{entry, role, name, isHeading, func() int { return parser.Shape(place).Start.Line }}) {
				return
			}
		}
	}
}

// errorAt finds the line of a key in an entry, or else of the entry's heading. For a roleError, it looks among the
// roles.
func (f *jobFile) errorAt(entry int, key string, err error) error {
	fault := &text.LineError{File: f.name, Err: err}
	inRole, isOfRole := errors.AsType[roleError](err)
	for s := range f.statements() {
		if s.entry > entry {
			break
		}
		isKey := s.role == noRole && s.name == key
		isFirstHeading := fault.Line == 0 && (s.name == taskKey || s.name == key && s.isHeading)
		if isOfRole {
			isKey = s.role == inRole.role && s.name == inRole.key
			isFirstHeading = s.role == inRole.role && s.isHeading
		}
		if s.entry == entry && (isKey || isFirstHeading) {
			fault.Line = s.line()
		}
	}
	return fault
}
