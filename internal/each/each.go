// Package each reads the input of --each: lines, a table, or JSON lines.
package each

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/placeholder"
	"github.com/muster-hpc/muster/internal/spec"
	"github.com/muster-hpc/muster/internal/text"
)

// Formats lists what --each-format takes.
var Formats = []string{"lines", "nul", "csv", "tsv", "jsonl"}

const maxColumns = 1000

// Items has the same fields as client.Items.
type Items struct {
	Values  []string
	Columns []string
	Rows    [][]string
}

// FormatOf goes by the file's extension.
func FormatOf(file string) string {
	switch extension := strings.ToLower(filepath.Ext(file)); extension {
	case ".csv", ".tsv", ".jsonl":
		return extension[1:]
	case ".ndjson":
		return "jsonl"
	}
	return "lines"
}

type reader struct {
	file string
	// mentioned are the names that the command has in braces; see placeholder.Mentioned.
	mentioned []string
	items     Items
	warning   error
}

func (r *reader) errorAt(line int, format string, arguments ...any) error {
	return &text.LineError{File: r.file, Line: line, Err: fmt.Errorf(format, arguments...)}
}

// Read returns the items in data. The names that the command mentions show which row of a table is its header.
// warn hears if none does, or else of the first row that leaves one of them empty, as a row of totals does.
func Read(file string, data []byte, format string, mentioned []string, warn func(string)) (items Items, err error) {
	r := &reader{file: file, mentioned: mentioned}
	if format != "nul" {
		if data, err = text.Decode(data); err != nil {
			return items, r.errorAt(0, "%w", err)
		}
	}
	switch format {
	case "lines":
		err = r.readLines(data, '\n')
	case "nul":
		err = r.readLines(data, 0)
	case "jsonl":
		err = r.readJSONLines(data)
	default:
		err = r.readTable(data, format)
	}
	if err == nil && len(r.items.Values) == 0 {
		err = r.errorAt(0, "there are no items in it, so there is nothing to run")
	}
	if err == nil && r.warning != nil {
		warn(r.warning.Error())
	}
	return r.items, err
}

func (r *reader) readLines(data []byte, separator byte) error {
	number := 0
	for line := range bytes.SplitSeq(data, []byte{separator}) {
		if number++; len(line) == 0 || separator == '\n' && len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if bytes.IndexByte(line, 0) >= 0 {
			return r.errorAt(number, "it holds a NUL byte: for the output of find -print0, add --each-format nul")
		}
		if err := r.add(number, string(line), nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) add(line int, value string, row []string) error {
	err := spec.CheckValue([]byte(value))
	for i, cell := range row {
		if err == nil {
			err = spec.CheckValue([]byte(cell))
		}
		if cell == "" && r.warning == nil && r.isMentioned(r.items.Columns[i]) {
			r.warning = r.errorAt(line, "{%s} is empty; the row still becomes a task", r.items.Columns[i])
		}
	}
	if err != nil {
		return r.errorAt(line, "%w", err)
	}
	if r.items.Values = append(r.items.Values, value); row != nil {
		r.items.Rows = append(r.items.Rows, row)
	}
	return nil
}

func (r *reader) checkColumns(line int) error {
	if len(r.items.Columns) > maxColumns {
		return r.errorAt(line, "there are more than %s columns", text.Number(maxColumns))
	}
	if _, err := placeholder.NewNames(true, r.items.Columns, nil); err != nil {
		return r.errorAt(line, "%w", err)
	}
	return nil
}

func (r *reader) isMentioned(column string) bool {
	name := placeholder.Canonical(column)
	return name != "" && slices.Contains(r.mentioned, name)
}
