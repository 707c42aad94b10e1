package spec

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// A shownColumn is a column as lists have it.
type shownColumn struct {
	name     string
	isSecret bool
}

// shownColumns numbers a name that comes again, which a table may have as long as no placeholder uses it.
func shownColumns(items *pb.Items) (columns []shownColumn) {
	isTaken := map[string]bool{}
	for _, column := range items.GetColumns() {
		name := column
		for n := 2; isTaken[placeholder.Canonical(name)]; n++ {
			name = fmt.Sprint(column, "_", n)
		}
		isTaken[placeholder.Canonical(name)] = true
		columns = append(columns, shownColumn{name, secret.IsName(strings.TrimSuffix(column, placeholder.ListMark))})
	}
	return columns
}

// Columns names those of a group, as ShownItem does.
func (l *Layout) Columns(group int) (names []string) {
	for _, column := range l.columns[group] {
		names = append(names, column.name)
	}
	return names
}

// ShownItem is a task's item and cells, or nil, with *** for the cell of a column that is named like a secret.
func (l *Layout) ShownItem(slot uint32) (item []byte, cells []*pb.Cell) {
	row := l.Row(slot)
	if row == nil {
		return nil, nil
	}
	item = row[0]
	for i, column := range l.columns[l.Group(slot)] {
		cell := row[i+1]
		if len(cell) > 0 && column.isSecret {
			// The item is the row as CSV, where quotes are doubled.
			inItem := bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))
			cell = []byte(secret.Masked)
			item = bytes.ReplaceAll(item, inItem, cell)
		}
		cells = append(cells, &pb.Cell{Column: column.name, Value: cell})
	}
	return item, cells
}

// ShownCell is one of ShownItem's cells. It is empty if the task has no such column.
func (l *Layout) ShownCell(slot uint32, name string) []byte {
	for i, column := range l.columns[l.Group(slot)] {
		switch {
		case column.name != name:
		case column.isSecret:
			return []byte(secret.Masked)
		default:
			return l.Row(slot)[i+1]
		}
	}
	return nil
}

// MaskCells hides, in a text about a task, the cells that ShownItem would.
func (l *Layout) MaskCells(slot uint32, s string) string {
	if s == "" {
		return ""
	}
	for i, column := range l.columns[l.Group(slot)] {
		if !column.isSecret {
			continue
		}
		for value := range strings.Lines(string(l.Row(slot)[i+1])) {
			if value = strings.TrimSpace(value); value != "" {
				s = strings.ReplaceAll(s, value, secret.Masked)
			}
		}
	}
	return s
}
