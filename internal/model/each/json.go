package each

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// A value is one JSON value, and the line where it starts.
type value struct {
	line int
	raw  json.RawMessage
}

func (v value) isObject() bool { return v.raw[0] == '{' }
func (v value) isArray() bool  { return v.raw[0] == '[' }

// readJSON takes the elements of one array, or else values that follow each other, as in JSON lines.
func (r *reader) readJSON(data []byte) error {
	values, err := r.splitJSON(data, false)
	if err != nil {
		return err
	}
	if len(values) == 1 && values[0].isArray() {
		values, err = r.splitJSON(data, true)
	}
	if err != nil || len(values) == 0 {
		return err
	}
	if i := slices.IndexFunc(values, func(v value) bool { return v.isObject() != values[0].isObject() }); i >= 0 {
		return r.errorAt(values[i].line, `either all items are objects, such as {"name": "value"}, or none is`)
	}
	if values[0].isObject() {
		return r.addObjects(values)
	}
	for _, v := range values {
		if err := r.add(v.line, cell(v.raw), nil); err != nil {
			return err
		}
	}
	return nil
}

// splitJSON returns the values at the top of the data or, with inArray, the elements of the array that is there.
func (r *reader) splitJSON(data []byte, inArray bool) (values []value, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if inArray {
		_, _ = decoder.Token() // The whole array has been read once.
	}
	line := 1
	// counted is the offset up to which line ends have been counted.
	counted := 0
	for !inArray || decoder.More() {
		rest := bytes.TrimLeft(data[decoder.InputOffset():], ", \t\n")
		start := len(data) - len(rest)
		line += bytes.Count(data[counted:start], []byte("\n"))
		counted = start
		next := value{line: line}
		err := decoder.Decode(&next.raw)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, r.errorAt(line+linesBeforeFault(rest), "the JSON is not valid: %w", err)
		}
		values = append(values, next)
	}
	return values, nil
}

func linesBeforeFault(invalid []byte) int {
	err := json.Unmarshal(invalid, new(json.RawMessage))
	fault, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return 0
	}
	return bytes.Count(bytes.TrimSpace(invalid[:fault.Offset]), []byte("\n"))
}

// addObjects makes a column of every key. A key that an object lacks gives an empty cell.
func (r *reader) addObjects(values []value) error {
	positions := map[string]int{}
	var cells []string
	for _, v := range values {
		clear(cells)
		isGiven := map[string]bool{}
		for key, member := range members(v.raw) {
			name := placeholder.Canonical(key)
			if isGiven[name] && r.isMentioned(key) {
				return r.errorAt(v.line, "two keys are both read as %q: rename one", name)
			}
			isGiven[name] = true
			if len(values) == 1 && r.mayWrapItems(member) {
				return r.errorAt(v.line, "the one object could be the item, or its %q could hold the items: "+
					"add --each-format json for one task, or else save that array alone", key)
			}
			if name == "" {
				continue
			}
			if _, isKnown := positions[name]; !isKnown {
				if err := r.addColumn(v.line, key); err != nil {
					return err
				}
				positions[name] = len(cells)
				cells = append(cells, "")
			}
			cells[positions[name]] = cell(member)
		}
		if err := r.add(v.line, compact(v.raw), cells); err != nil {
			return err
		}
	}
	return nil
}

// mayWrapItems reports whether a member of a file's only object could hold the items, as in {"samples": [...]}.
func (r *reader) mayWrapItems(member json.RawMessage) bool {
	return r.kind == "json" && !r.kindGiven && member[0] == '['
}

// members yields those of a valid object, in their order, and a key that comes twice both times.
func members(object json.RawMessage) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		decoder := json.NewDecoder(bytes.NewReader(object))
		_, _ = decoder.Token()
		for decoder.More() {
			key, _ := decoder.Token()
			var member json.RawMessage
			_ = decoder.Decode(&member)
			if !yield(key.(string), member) {
				return
			}
		}
	}
}

// cell gives a string's text, nothing for null, and any other value as it is written, so no number is rounded.
func cell(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) == nil {
		return s
	}
	return compact(value)
}

func compact(valid []byte) string {
	var out bytes.Buffer
	_ = json.Compact(&out, valid)
	return out.String()
}
