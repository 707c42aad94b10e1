package spec

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Gather returns a table that has one row for all those that agree in some columns. It keeps the columns in which they
// always agree, and adds the lists among the names that a task has mentioned.
func Gather(items *pb.Items, by, mentioned []string) (*pb.Items, error) {
	if len(items.GetColumns()) == 0 {
		return nil, errors.New(`it needs a table, which "each" names`)
	}
	for _, column := range by {
		if !slices.Contains(items.Columns, column) {
			return nil, fmt.Errorf("the table has no column %q%s", column, text.Suggest(column, items.Columns))
		}
	}
	groups := groupRows(items, byColumns(items, by))
	gathered := &pb.Items{}
	var kept, listed []int
	for i, column := range items.Columns {
		varied := slices.IndexFunc(groups, func(rows [][][]byte) bool { return varies(rows, i) })
		if varied < 0 {
			kept = append(kept, i)
			gathered.Columns = append(gathered.Columns, column)
		} else if slices.Contains(mentioned, column) {
			key := groups[varied][0][slices.Index(items.Columns, by[0])]
			return nil, fmt.Errorf("{%s} has several values for the %s %q: {%[1]s...} gives a word for each",
				column, by[0], text.Shorten(string(key), 60))
		}
		if slices.Contains(mentioned, column+placeholder.ListMark) {
			listed = append(listed, i)
		}
	}
	for _, i := range listed {
		gathered.Columns = append(gathered.Columns, items.Columns[i]+placeholder.ListMark)
	}
	for _, rows := range groups {
		var cells [][]byte
		for _, i := range kept {
			cells = append(cells, rows[0][i])
		}
		gathered.Cells = append(append(gathered.Cells, asCSV(cells)), cells...)
		for _, i := range listed {
			list, err := listOf(rows, i)
			if err != nil {
				return nil, fmt.Errorf("{%s...} of the rows with %s: %w", items.Columns[i], asCSV(cells), err)
			}
			gathered.Cells = append(gathered.Cells, list)
		}
	}
	return gathered, nil
}

// groupRows returns the cells of the rows of each key, in the order of the table.
func groupRows(items *pb.Items, keyOf func(int) string) (groups [][][][]byte) {
	numbers := map[string]int{}
	for row := range len(items.Cells) / (len(items.Columns) + 1) {
		key := keyOf(row)
		if _, isKnown := numbers[key]; !isKnown {
			numbers[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[numbers[key]] = append(groups[numbers[key]], Row(items, row)[1:])
	}
	return groups
}

func varies(rows [][][]byte, column int) bool {
	return slices.ContainsFunc(rows, func(row [][]byte) bool { return !bytes.Equal(row[column], rows[0][column]) })
}

func listOf(rows [][][]byte, column int) ([]byte, error) {
	var values [][]byte
	for _, row := range rows {
		if len(bytes.TrimSpace(row[column])) == 0 || bytes.ContainsRune(row[column], '\n') {
			return nil, errors.New("a cell is empty, or has several lines")
		}
		values = append(values, row[column])
	}
	return bytes.Join(values, []byte("\n")), nil
}

func asCSV(cells [][]byte) []byte {
	var line bytes.Buffer
	// A buffer takes all that is written.
	_ = csv.NewWriter(&line).WriteAll([][]string{text.Strings(cells)})
	return bytes.TrimSuffix(line.Bytes(), []byte("\n"))
}
