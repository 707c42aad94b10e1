package spec

import (
	"bytes"

	"github.com/muster-hpc/muster/internal/base/secret"
)

// ShownItem is a task's item, or nil, with *** for the cell of a column that is named like a secret.
func (l *Layout) ShownItem(slot uint32) []byte {
	row := l.Row(slot)
	if row == nil {
		return nil
	}
	item := row[0]
	for i, column := range l.groups[l.Group(slot)].Items.Columns {
		if cell := row[i+1]; len(cell) > 0 && secret.IsName(column) {
			// The item is the row as CSV, where quotes are doubled.
			inItem := bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))
			item = bytes.ReplaceAll(item, inItem, []byte(secret.Masked))
		}
	}
	return item
}
