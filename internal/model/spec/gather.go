package spec

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Gather returns a table that has one row for all those that agree in some columns. It keeps only the columns in which
// they always agree, and returns the names of the others.
func Gather(items *pb.Items, by []string) (gathered *pb.Items, dropped []string, _ error) {
	if len(items.GetColumns()) == 0 {
		return nil, nil, errors.New(`it needs a table, which "each" names`)
	}
	for _, column := range by {
		if !slices.Contains(items.Columns, column) {
			return nil, nil, fmt.Errorf("the table has no column %q%s", column, text.Suggest(column, items.Columns))
		}
	}
	rows, varies := firstRows(items, byColumns(items, by))
	gathered = &pb.Items{}
	for i, column := range items.Columns {
		if varies[i] {
			dropped = append(dropped, column)
		} else {
			gathered.Columns = append(gathered.Columns, column)
		}
	}
	for _, row := range rows {
		var kept [][]byte
		for i, cell := range row {
			if !varies[i] {
				kept = append(kept, cell)
			}
		}
		gathered.Cells = append(append(gathered.Cells, asCSV(kept)), kept...)
	}
	return gathered, dropped, nil
}

// firstRows returns the cells of each key's first row, and says of each column whether it varies within a key.
func firstRows(items *pb.Items, keyOf func(int) string) (rows [][][]byte, varies []bool) {
	varies = make([]bool, len(items.Columns))
	firsts := map[string][][]byte{}
	for number := range len(items.Cells) / (len(items.Columns) + 1) {
		cells, key := Row(items, number)[1:], keyOf(number)
		first := firsts[key]
		if first == nil {
			firsts[key] = cells
			rows = append(rows, cells)
		}
		for i := range first {
			varies[i] = varies[i] || !bytes.Equal(first[i], cells[i])
		}
	}
	return rows, varies
}

func asCSV(cells [][]byte) []byte {
	var line bytes.Buffer
	// A buffer takes all that is written.
	_ = csv.NewWriter(&line).WriteAll([][]string{text.Strings(cells)})
	return bytes.TrimSuffix(line.Bytes(), []byte("\n"))
}
