package radical

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// A description is one JSON file, of a task or a pilot. It keeps the first fault that is found in it, so that its
// user can read all the fields and then look at err once.
type description struct {
	file   string
	fields map[string]any
	// lines has the line of each field.
	lines map[string]int
	// raw has each field's JSON.
	raw map[string]json.RawMessage
	err error
}

var commentLine = lazy.Regexp(`(?m)^[ \t]*#.*$`)

func parseDescription(file string, data []byte) (*description, error) {
	data, err := text.Decode(data)
	if err != nil {
		return nil, &text.LineError{File: file, Err: err}
	}
	if err := text.CheckUTF8(file, data); err != nil {
		return nil, err
	}
	data = commentLine().ReplaceAll(data, nil)
	err = json.Unmarshal(data, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + countLines(data[:max(0, syntax.Offset-1)])
		return nil, &text.LineError{File: file, Line: line, Err: fmt.Errorf("it is not JSON: %w", syntax)}
	}
	d := &description{file: file, fields: map[string]any{}, lines: map[string]int{}, raw: map[string]json.RawMessage{}}
	if err := d.readFields(data); err != nil {
		return nil, err
	}
	return d, d.err
}

func countLines(data []byte) int { return bytes.Count(data, []byte("\n")) }

// readFields goes through the object field by field, to learn their lines and to notice one that is given twice.
func (d *description) readFields(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return &text.LineError{File: d.file, Line: 1, Err: errors.New("a description is a JSON object, in braces")}
	}
	line := 1
	var counted int64
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return &text.LineError{File: d.file, Line: line, Err: err}
		}
		field, _ := token.(string)
		line += countLines(data[counted:decoder.InputOffset()])
		counted = decoder.InputOffset()
		raw, value, err := decodeValue(decoder)
		if err != nil {
			return &text.LineError{File: d.file, Line: line, Err: err}
		}
		_, twice := d.fields[field]
		d.fields[field] = value
		d.lines[field] = line
		d.raw[field] = raw
		if twice {
			d.refuse(field, "it is given twice")
		}
	}
	return nil
}

// decodeValue leaves numbers as they were written.
func decodeValue(decoder *json.Decoder) (raw json.RawMessage, value any, err error) {
	if err := decoder.Decode(&raw); err != nil {
		return nil, nil, err
	}
	inner := json.NewDecoder(bytes.NewReader(raw))
	inner.UseNumber()
	err = inner.Decode(&value)
	return raw, value, err
}

// keysOf lists an object's keys as the file has them.
func (d *description) keysOf(field string) (keys []string) {
	decoder := json.NewDecoder(bytes.NewReader(d.raw[field]))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		key, _ := decoder.Token()
		keys = append(keys, fmt.Sprint(key))
		_ = decoder.Decode(new(json.RawMessage))
	}
	return keys
}

// refuse keeps a fault in a field, unless there is an earlier one.
func (d *description) refuse(field, format string, arguments ...any) {
	if d.err != nil {
		return
	}
	err := fmt.Errorf("%s: %s", field, fmt.Sprintf(format, arguments...))
	d.err = &text.LineError{File: d.file, Line: max(1, d.lines[field]), Err: err}
}

// isSet is false of null, and of all that RADICAL-Pilot writes for a field that the user has left alone.
func (d *description) isSet(field string) bool {
	switch value := d.fields[field].(type) {
	case string:
		return value != ""
	case bool:
		return value
	case json.Number:
		n, _ := value.Float64()
		return n != 0
	case []any:
		return len(value) > 0
	case map[string]any:
		return len(value) > 0
	}
	return false
}

// firstSet picks between the old and new names of a field. If none is set, it returns the last.
func (d *description) firstSet(names ...string) string {
	if i := slices.IndexFunc(names, d.isSet); i >= 0 {
		return names[i]
	}
	return names[len(names)-1]
}

// check refuses unknown fields, and those that cannot be honoured if they are set.
func (d *description) check(known []string, refused map[string]string) {
	for _, field := range slices.Sorted(maps.Keys(d.fields)) {
		if !d.isSet(field) {
			continue
		}
		if why, isRefused := refused[field]; isRefused {
			d.refuse(field, "muster cannot replay %s; remove the field to go without", why)
		} else if !slices.Contains(known, field) {
			d.refuse(field, "RADICAL-Pilot has no such field%s", text.Suggest(field, known))
		}
	}
}

// word takes a number or a truth value as Python would print it.
func (d *description) word(field string, value any) string {
	switch value := value.(type) {
	case nil:
	case string:
		if strings.ContainsRune(value, 0) {
			d.refuse(field, "it holds a NUL character")
		}
		return value
	case json.Number:
		return value.String()
	case bool:
		if value {
			return "True"
		}
		return "False"
	default:
		d.refuse(field, "text is expected here, not a list or an object")
	}
	return ""
}

func (d *description) text(field string) string { return d.word(field, d.fields[field]) }

// asList takes one value for a list of one.
func asList(value any) []any {
	if value == nil || value == "" {
		return nil
	}
	if list, isList := value.([]any); isList {
		return list
	}
	return []any{value}
}

func (d *description) words(field string, value any) (words []string) {
	for _, item := range asList(value) {
		words = append(words, d.word(field, item))
	}
	return words
}

func (d *description) number(field string, least, most float64) float64 {
	if !d.isSet(field) {
		return 0
	}
	n, err := strconv.ParseFloat(d.text(field), 64)
	inRange := n >= least && n <= most
	if err != nil || !inRange {
		d.refuse(field, "%s is not a number from %s to %s",
			text.Shorten(d.text(field), 40), text.Number(int64(least)), text.Number(int64(most)))
		return 0
	}
	return n
}

func (d *description) count(field string, most int) int {
	n := d.number(field, 0, float64(most))
	if n != math.Trunc(n) {
		d.refuse(field, "%v is not a whole number", n)
	}
	return int(n)
}

func (d *description) flag(field string) bool {
	if _, isText := d.fields[field].(string); isText && d.isSet(field) {
		d.refuse(field, "write true or false, with no quotes")
	}
	return d.isSet(field)
}
