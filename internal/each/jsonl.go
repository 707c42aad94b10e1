package each

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/placeholder"
	"github.com/muster-hpc/muster/internal/text"
)

// readJSONLines makes a column of every key. A row may lack a key, unless the command uses it.
func (r *reader) readJSONLines(data []byte) error {
	if err := text.CheckUTF8(r.file, data); err != nil {
		return err
	}
	type object struct {
		line  int
		text  string
		cells map[string]string
	}
	var objects []object
	known := map[string]bool{}
	number := 0
	for line := range bytes.Lines(data) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(line, &fields); err != nil || fields == nil {
			if _, broken := errors.AsType[*json.SyntaxError](err); broken {
				return r.errorAt(number, "each line must be one whole JSON object: %w", err)
			}
			return r.errorAt(number, `each line must be one JSON object, such as {"name": "value"}`)
		}
		next := object{number, compact(line), map[string]string{}}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			name := placeholder.Canonical(key)
			if _, twice := next.cells[name]; twice {
				return r.errorAt(number, "two keys are both read as %q: rename one", name)
			}
			if next.cells[name] = cell(fields[key]); !known[name] && name != "" {
				known[name], r.items.Columns = true, append(r.items.Columns, key)
				if err := r.checkColumns(number); err != nil {
					return err
				}
			}
		}
		objects = append(objects, next)
	}
	for _, next := range objects {
		var cells []string
		for _, column := range r.items.Columns {
			value, present := next.cells[placeholder.Canonical(column)]
			if !present && r.isMentioned(column) {
				return r.errorAt(next.line, "the object has no %q, which the command uses", column)
			}
			cells = append(cells, value)
		}
		if err := r.add(next.line, next.text, cells); err != nil {
			return err
		}
	}
	return nil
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
