// Package tomlfile reads TOML that people write, and says at which line it is wrong.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// File is a file's text, as UTF-8.
type File struct {
	Name string
	Data []byte
}

// New takes a file as an editor has saved it.
func New(name string, data []byte) (File, error) {
	data, err := text.Decode(data)
	if err != nil {
		return File{}, &text.LineError{File: name, Err: err}
	}
	return File{name, data}, text.CheckUTF8(name, data)
}

// Decode refuses keys that a struct does not have.
func (f File) Decode(into any) error {
	err := toml.NewDecoder(bytes.NewReader(f.Data)).DisallowUnknownFields().Decode(into)
	if err == nil {
		return nil
	}
	fault := &text.LineError{File: f.Name, Err: errors.New(strings.TrimPrefix(err.Error(), "toml: "))}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		key := unknown.Errors[0].Key()
		fault.Line, _ = unknown.Errors[0].Position()
		fault.Err = fmt.Errorf("%q is not a key that muster knows here", key[len(key)-1])
		return fault
	}
	positioned, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fault
	}
	fault.Line, _ = positioned.Position()
	line := f.line(fault.Line)
	if match := wrongType().FindStringSubmatch(err.Error()); match != nil {
		fault.Err = fmt.Errorf("%s: it must be %s, not a TOML %s", keyOf(line), describeType(match[2]), match[1])
	}
	if strings.ContainsAny(line, "\u00a0“”‘’") {
		fault.Err = fmt.Errorf("%w; the line has a no-break space or a curly quote, so type it again", fault.Err)
	}
	return fault
}

var wrongType = lazy.Regexp(`cannot decode TOML ([a-z ]+) into .* of type (\S+)`)

// line counts from 1, and returns the last line for a number past the end.
func (f File) line(number int) string {
	lines := strings.Split(string(f.Data), "\n")
	return lines[min(number, len(lines))-1]
}

func keyOf(line string) string {
	key, _, _ := strings.Cut(line, "=")
	return text.Shorten(strings.TrimSpace(key), 40)
}

func describeType(goType string) string {
	for _, kind := range []struct{ prefix, words string }{
		{"[]", "a list"},
		{"string", "text in quotes"},
		{"bool", "true or false"},
		{"int", "a whole number"},
		{"uint", "a whole number"},
		{"float", "a number"},
		{"time", "a date and time"},
	} {
		if strings.HasPrefix(strings.TrimPrefix(goType, "*"), kind.prefix) {
			return kind.words
		}
	}
	return "a table"
}

// ErrorAt gives an error the line of a key under the numbered [[heading]], or else that of the heading. The top level
// has no heading, and is number 0.
func (f File) ErrorAt(heading string, number int, key string, err error) error {
	fault := &text.LineError{File: f.Name, Err: err}
	var parser unstable.Parser
	parser.Reset(f.Data)
	current := ""
	seen := map[string]int{"": 1}
	for parser.NextExpression() {
		expression := parser.Expression()
		parts := expression.Key()
		if !parts.Next() {
			continue
		}
		name := string(parts.Node().Data)
		isHeading := expression.Kind == unstable.ArrayTable
		if isHeading {
			current = name
			seen[name]++
		}
		isInTable := current == heading && seen[current] == number+1
		isWanted := isHeading || name == key
		if isInTable && isWanted {
			fault.Line = parser.Shape(parts.Node().Raw).Start.Line
		}
	}
	return fault
}

// bytesKey is the only key of a table that stands for text that is not UTF-8, and holds it with % escapes.
const bytesKey = "bytes"

// FromText returns the value to write for any bytes, or nil for none.
func FromText(s []byte) any {
	switch {
	case len(s) == 0:
		return nil
	case utf8.Valid(s):
		return string(s)
	}
	return map[string]any{bytesKey: strings.ReplaceAll(url.PathEscape(string(s)), "%2F", "/")}
}

// FromTexts is FromText for a list, in which empty text stays.
func FromTexts(list [][]byte) (values []any) {
	for _, s := range list {
		if len(s) == 0 {
			values = append(values, "")
		} else {
			values = append(values, FromText(s))
		}
	}
	return values
}

// Text undoes FromText.
func Text(value any) (s string, isText bool) {
	if table, _ := value.(map[string]any); len(table) == 1 {
		escaped, has := table[bytesKey].(string)
		s, err := url.PathUnescape(escaped)
		return s, has && err == nil
	}
	s, isText = value.(string)
	return s, isText || value == nil
}
