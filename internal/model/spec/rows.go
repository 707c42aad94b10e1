package spec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A row is packed, so that a table takes about as much memory as its file, however many cells it has. It starts with
// a number. After a 0 comes the item, whose commas divide it into its cells. Any other is the item's length plus 1,
// and after the item come the column, the length and the text of each cell that is not empty. Numbers are varints.

var errBadRow = errors.New("a row of the items does not fit their columns")

// PackRow returns a row of pb.Items. Cells that are missing at the end count as empty.
func PackRow(item string, cells []string) []byte {
	if splitsInto(item, cells) {
		return append(append(make([]byte, 0, 1+len(item)), 0), item...)
	}
	packed := binary.AppendUvarint(make([]byte, 0, 2+len(item)), uint64(len(item))+1)
	packed = append(packed, item...)
	for column, cell := range cells {
		if cell != "" {
			packed = binary.AppendUvarint(packed, uint64(column))
			packed = binary.AppendUvarint(packed, uint64(len(cell)))
			packed = append(packed, cell...)
		}
	}
	return packed
}

func splitsInto(item string, cells []string) bool {
	return len(cells) == strings.Count(item, ",")+1 && item == strings.Join(cells, ",")
}

// AddRow adds a row as Row returns it.
func AddRow(items *pb.Items, row [][]byte) {
	items.Rows = append(items.Rows, PackRow(string(row[0]), text.Strings(row[1:])))
}

// Row returns the whole item and then a cell for each column, or nil if there are no items. The caller must not change
// the bytes.
func Row(items *pb.Items, number int) [][]byte {
	if items == nil {
		return nil
	}
	row := make([][]byte, 1+len(items.Columns))
	// Check has seen to the error.
	_ = unpackRow(items.Rows[number], row)
	return row
}

// unpackRow fills a row that is empty.
func unpackRow(packed []byte, row [][]byte) error {
	if item, isSplit := bytes.CutPrefix(packed, []byte{0}); isSplit {
		row[0] = slices.Clip(item)
		return splitItem(item, row[1:])
	}
	number := func() uint64 {
		value, size := binary.Uvarint(packed)
		if size <= 0 {
			return ^uint64(0)
		}
		packed = packed[size:]
		return value
	}
	place, length := &row[0], number()-1
	for length <= uint64(len(packed)) {
		*place, packed = packed[:length:length], packed[length:]
		if len(packed) == 0 {
			return nil
		}
		column := number()
		if column >= uint64(len(row)-1) {
			break
		}
		place, length = &row[1+column], number()
	}
	return errBadRow
}

func splitItem(item []byte, cells [][]byte) error {
	column := 0
	for cell := range bytes.SplitSeq(item, []byte(",")) {
		if column == len(cells) {
			return errBadRow
		}
		cells[column] = cell
		column++
	}
	return nil
}

func checkRows(items *pb.Items) error {
	row := make([][]byte, 1+len(items.Columns))
	for _, packed := range items.Rows {
		clear(row)
		if err := unpackRow(packed, row); err != nil {
			return err
		}
		if err := checkArguments(row); err != nil {
			return err
		}
	}
	return nil
}

// SameItems reports whether two tables, which may be nil, have the same columns and rows.
func SameItems(a, b *pb.Items) bool {
	return slices.Equal(a.GetColumns(), b.GetColumns()) && slices.EqualFunc(a.GetRows(), b.GetRows(), bytes.Equal)
}

// PackCells migrates a job of format 1, which stored each cell by itself.
func PackCells(job *pb.JobSpec) {
	for _, group := range job.GetGroups() {
		if items := group.Items; len(items.GetCells()) > 0 {
			for row := range slices.Chunk(items.Cells, 1+len(items.Columns)) {
				AddRow(items, row)
			}
			items.Cells = nil
		}
	}
}
