package record

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A table of items may have these columns before the user's own. The index keeps a task's outcomes with it when
// other rows are deleted.
const (
	indexColumn = "{index}"
	itemColumn  = "{}"
)

// itemsTable leaves out the whole item where that is only the row again, so that a user who corrects one of the two
// cannot miss the other.
func itemsTable(group *pb.Group) []byte {
	layout := spec.NewLayout(&pb.JobSpec{Groups: []*pb.Group{{Array: group.Array, Items: group.Items}}})
	// A row of the layout has the whole item, and then the user's columns.
	from := 0
	if len(group.Items.Columns) > 0 && itemsRepeatRows(layout) {
		from = 1
	}
	names := append([]string{itemColumn}, group.Items.Columns...)
	table := appendRow(nil, append([]string{indexColumn}, names[from:]...)...)
	for slot := range layout.Size() {
		index := fmt.Sprint(layout.OwnIndex(slot))
		cells := text.Strings(layout.Row(slot)[from:])
		table = appendRow(table, append([]string{index}, cells...)...)
	}
	return table
}

func itemsRepeatRows(layout *spec.Layout) bool {
	for slot := range layout.Size() {
		if row := text.Strings(layout.Row(slot)); row[0] != each.JoinCells(row[1:]) {
			return false
		}
	}
	return true
}

// readItems gives a group the items of a table, and their indices unless those count from 0 with no gap.
func (r *reader) readItems(table string, group *pb.Group) error {
	name, data, err := r.read(table)
	if err != nil {
		return err
	}
	parser := itemsParser{items: &pb.Items{}}
	if err := r.readTable(name, data, parser.heading, parser.row); err != nil {
		return err
	}
	group.Array = parser.indices
	if parser.lastIndex() == int64(len(parser.items.Rows)-1) {
		group.Array = nil
	}
	group.Items = parser.items
	return nil
}

type itemsParser struct {
	// These say which of indexColumn and itemColumn the table has.
	hasIndex, hasItem bool
	items             *pb.Items
	indices           []*pb.IndexRange
}

// lastIndex is -1 if there is none.
func (p *itemsParser) lastIndex() int64 {
	if len(p.indices) == 0 {
		return -1
	}
	return p.indices[len(p.indices)-1].Last
}

func (p *itemsParser) heading(cells []string) error {
	p.hasIndex = cells[0] == indexColumn
	if p.hasIndex {
		cells = cells[1:]
	}
	if len(cells) == 0 {
		return fmt.Errorf("the heading must have the column %s, for the whole item, or columns of your own", itemColumn)
	}
	p.hasItem = strings.TrimSpace(cells[0]) == itemColumn
	if p.hasItem {
		cells = cells[1:]
	}
	if !p.hasIndex && !p.hasItem {
		return fmt.Errorf("the heading must start with the column %s or %s", indexColumn, itemColumn)
	}
	for _, column := range cells {
		p.items.Columns = append(p.items.Columns, text.Valid(column))
	}
	return nil
}

func (p *itemsParser) row(_ int, cells []string) error {
	if p.hasIndex {
		index, err := strconv.ParseUint(cells[0], 10, 31)
		if err != nil || int64(index) <= p.lastIndex() {
			return fmt.Errorf("the index %q must be a number above those before it", text.Shorten(cells[0], 40))
		}
		p.indices = spec.AppendIndex(p.indices, int64(index))
		cells = cells[1:]
	}
	if p.hasItem {
		p.items.Rows = append(p.items.Rows, spec.PackRow(cells[0], cells[1:]))
	} else {
		p.items.Rows = append(p.items.Rows, spec.PackRow(each.JoinCells(cells), cells))
	}
	return nil
}
