package record

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A table of items has these columns before the user's. The first keeps a task's outcomes with it when rows are deleted.
const (
	indexColumn = "{index}"
	itemColumn  = "{}"
)

// itemsTable leaves out the whole item where that is only the row again, so that a correction cannot miss one of the two.
func itemsTable(group *pb.Group) []byte {
	layout := spec.NewLayout(&pb.JobSpec{Groups: []*pb.Group{{Array: group.Array, Items: group.Items}}})
	skipped := min(1, len(group.Items.Columns))
	for slot := range layout.Size() {
		if row := text.Strings(layout.Row(slot)); skipped > 0 && row[0] != each.JoinCells(row[1:]) {
			skipped = 0
		}
	}
	names := append([]string{itemColumn}, group.Items.Columns...)
	table := appendRow(nil, append([]string{indexColumn}, names[skipped:]...)...)
	for slot := range layout.Size() {
		table = appendRow(table, append([]string{fmt.Sprint(layout.OwnIndex(slot))}, text.Strings(layout.Row(slot)[skipped:])...)...)
	}
	return table
}
