package placeholder

import (
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

var (
	// inertValue holds nothing that a shell acts on, whatever the quotes around it.
	inertValue = lazy.Regexp(`^[\w./:+-]+$`)
	// openEnd is text that would take in what follows it: a variable's name, a user's home, or an escape.
	openEnd = lazy.Regexp(`(\$\w*|~[\w.-]*|\\)$`)
	// redirection is what makes a descriptor of the digits before it.
	redirection = lazy.Regexp(`^\d*[<>]`)
	reserved    = strings.Fields("case coproc do done elif else esac fi for function if in select then time until while")
)

// Readable writes a script with one task's values in their places, for people to read and run. A value that cannot
// safely stand there is left as a variable, and returned as NAME=VALUE. With onlyInert, so is each that needs quotes.
func (p Pattern) Readable(values Values, onlyInert bool) (_ string, variables []string) {
	var left Script
	var out ShellWriter
	for i, piece := range p {
		out.Code(piece.literal)
		if piece.field == noField {
			continue
		}
		value := piece.value(values)
		switch {
		case out.takesAsItIs(value, p[i+1].literal):
			out.Code(value)
		case onlyInert || !out.canQuote(value):
			out.Variable(left.variableFor(piece.reference))
		case out.shell.current() == singleQuoted || out.shell.current() == doubleQuoted:
			out.Value(value)
		default:
			out.Code("'")
			out.Value(value)
			out.Code("'")
		}
	}
	return out.String(), slices.Concat(left.assignments(values, true), left.assignments(values, false))
}

func (w *ShellWriter) takesAsItIs(value, following string) bool {
	switch {
	case !inertValue().MatchString(value) || openEnd().MatchString(w.String()):
		return false
	case w.shell.current() == document:
		return value != w.shell.delimiter
	}
	return !slices.Contains(reserved, value) && !redirection().MatchString(value+following)
}

// canQuote is false wherever quotes are not sure to mean what they do in a plain command.
func (w *ShellWriter) canQuote(value string) bool {
	isOdd := func(c context) bool { return c != parenthesised && c != singleQuoted && c != doubleQuoted }
	written := w.String()
	inBraces := strings.LastIndex(written, "${") > strings.LastIndex(written, "}")
	return !slices.ContainsFunc(w.shell.open, isOdd) && !inBraces && !openEnd().MatchString(written) &&
		text.Valid(value) == value && !strings.ContainsFunc(value, unicode.IsControl)
}
