// Package each reads the input of --each: lines, a table, or JSON. It does not guess: a file that can be read in two
// ways is refused, with the --each-format that chooses each. It also makes items of --grid and --commands.
package each

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const maxColumns = 1000

// Items are what a file holds.
type Items struct {
	// Each row has a whole item, which fills {}. Only a table or JSON objects have columns.
	*pb.Items
	// Lines has the line at which each item starts.
	Lines []int
}

type reader struct {
	file string
	Format
	// kindGiven is set if the user has named the kind, and not left it to the file's name.
	kindGiven bool
	// mentioned are the names that the command has in braces; see placeholder.Mentioned.
	mentioned []string
	items     Items
}

func newReader(file string) *reader { return &reader{file: file, items: Items{Items: &pb.Items{}}} }

func (r *reader) errorAt(line int, format string, arguments ...any) error {
	return &text.LineError{File: r.file, Line: line, Err: fmt.Errorf(format, arguments...)}
}

// Read returns the items in data. The names that the command mentions show which row of a table is its header.
func Read(file string, data []byte, format Format, mentioned []string) (Items, error) {
	r := newReader(file)
	r.Format = format
	r.kindGiven = format.kind != ""
	r.mentioned = mentioned
	r.kind = cmp.Or(r.kind, kindOf(file))
	if err := r.read(data); err != nil {
		return Items{}, err
	}
	if len(r.items.Rows) == 0 {
		return Items{}, r.errorAt(0, "there are no items in it, so there is nothing to run")
	}
	return r.items, nil
}

func (r *reader) read(data []byte) error {
	if r.kind == "nul" {
		return r.readNulSeparated(data)
	}
	data, err := text.Decode(data)
	switch {
	case errors.Is(err, text.ErrNotText) && r.kind == "lines":
		return r.errorAt(0, "%w; for the output of find -print0, add --each-format nul", err)
	case err != nil:
		return r.errorAt(0, "%w", err)
	case r.kind == "lines":
		return r.readLines(data)
	}
	if err := text.CheckUTF8(r.file, data); err != nil {
		return err
	}
	if r.kind == "json" || r.kind == "jsonl" {
		return r.readJSON(data)
	}
	return r.readTable(data)
}

func (r *reader) readNulSeparated(data []byte) error {
	for i, name := range bytes.Split(data, []byte{0}) {
		if len(name) == 0 {
			continue
		}
		if err := r.add(i+1, string(name), nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readLines(data []byte) error {
	whole := bytes.TrimSpace(data)
	needsKind := !r.kindGiven && bytes.Contains(whole, []byte("\n"))
	if needsKind && json.Valid(whole) {
		return r.errorAt(0, "it could be one JSON value or plain lines: add --each-format json, or --each-format lines")
	}
	number := 0
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		number++
		isComment, err := r.isComment(number, line)
		if err != nil {
			return err
		}
		if isComment || len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		value, err := r.trimmed(number, string(line))
		if err != nil {
			return err
		}
		if err := r.add(number, value, nil); err != nil {
			return err
		}
	}
	return nil
}

// trimmed applies the choice of trim to a value that reaches the command. With no choice, it refuses a space at the
// value's edge, which is mostly a slip, and changes the names of files.
func (r *reader) trimmed(line int, value string) (string, error) {
	bare := strings.TrimSpace(value)
	if r.trim == yes {
		return bare, nil
	}
	hasOuterSpace := bare != value && bare != ""
	if r.trim == no || !hasOuterSpace {
		return value, nil
	}
	return "", r.errorAt(line, "%q starts or ends with a space, which could be a slip or be meant: "+
		"add --each-format %s,trim to drop such spaces, or %[2]s,no-trim to keep them", text.Shorten(value, 60), r.kind)
}

func startsWithHash(line []byte) bool { return bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("#")) }

// isComment applies the choice of comments to a line that would also do as an item.
func (r *reader) isComment(number int, line []byte) (bool, error) {
	if !startsWithHash(line) || r.comments == no {
		return false, nil
	}
	if r.comments == unsaid {
		return false, r.errorAt(number, "the row starts with #, so it could be commented out or be data: "+
			"add --each-format %s,comments to leave such rows out, or %[1]s,no-comments to run them", r.kind)
	}
	return true, nil
}

func (r *reader) add(line int, value string, row []string) error {
	if err := spec.CheckValue([]byte(value)); err != nil {
		return r.errorAt(line, "%w", err)
	}
	for _, cell := range row {
		if err := spec.CheckValue([]byte(cell)); err != nil {
			return r.errorAt(line, "%w", err)
		}
	}
	r.items.Rows = append(r.items.Rows, spec.PackRow(value, row))
	r.items.Lines = append(r.items.Lines, line)
	return nil
}

func (r *reader) addColumn(line int, name string) error {
	if len(r.items.Columns) == maxColumns {
		return r.errorAt(line, "there are more than %s columns", text.Number(maxColumns))
	}
	r.items.Columns = append(r.items.Columns, text.Valid(name))
	return nil
}

func (r *reader) isMentioned(column string) bool {
	name := placeholder.Canonical(column)
	return name != "" && slices.Contains(r.mentioned, name)
}

// isUsed reports whether a column's cells reach the command: by name, or else in the whole item.
func (r *reader) isUsed(column string) bool {
	usesWholeItem := len(r.mentioned) == 0 || slices.Contains(r.mentioned, "")
	return usesWholeItem || r.isMentioned(column)
}

// Of returns a program's items as a job holds them. With columns, each value has a row of cells.
func Of(values, columns []string, rows [][]string) (*pb.Items, error) {
	items := &pb.Items{}
	for _, column := range columns {
		items.Columns = append(items.Columns, text.Valid(column))
	}
	for i, value := range values {
		var cells []string
		if len(columns) > 0 {
			if len(rows) != len(values) || len(rows[i]) != len(columns) {
				return nil, fmt.Errorf("item %d does not have a cell for each column", i)
			}
			cells = rows[i]
		}
		items.Rows = append(items.Rows, spec.PackRow(value, cells))
	}
	return items, nil
}
