package spec

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// ColumnNamed returns the position of a column however it is spelled, or -1.
func ColumnNamed(items *pb.Items, name string) int {
	name = placeholder.Canonical(name)
	return slices.IndexFunc(items.GetColumns(), func(column string) bool { return placeholder.Canonical(column) == name })
}

// Gather returns a table that has one row for all those that agree in some columns. It keeps the columns in which they
// always agree, and adds the lists among the names that a task has mentioned. Rows that agree in the lists and in the
// columns of earlier, unless that is nil, stand for one earlier task and are listed once.
func Gather(items *pb.Items, by, mentioned, earlier []string) (*pb.Items, error) {
	if len(items.GetColumns()) == 0 {
		return nil, errors.New(`it needs a table, which "each" names`)
	}
	for _, column := range by {
		if ColumnNamed(items, column) < 0 {
			return nil, fmt.Errorf("the table has no column %q%s", column, text.Suggest(column, items.Columns))
		}
	}
	groups := groupRows(items, byColumns(items, by))
	varied := firstVaried(items, groups)
	gathered := &pb.Items{}
	var kept, listed []int
	for i, column := range items.Columns {
		name := placeholder.Canonical(column)
		if varied[i] == nil {
			kept = append(kept, i)
			gathered.Columns = append(gathered.Columns, column)
		} else if slices.Contains(mentioned, name) {
			key := varied[i][ColumnNamed(items, by[0])]
			return nil, fmt.Errorf("{%s} has several values for the %s %q: {%[1]s...} gives a word for each",
				name, by[0], text.Shorten(string(key), 60))
		}
		if slices.Contains(mentioned, name+placeholder.ListMark) {
			listed = append(listed, i)
		}
	}
	for _, i := range listed {
		gathered.Columns = append(gathered.Columns, placeholder.Canonical(items.Columns[i])+placeholder.ListMark)
	}
	telling := slices.Concat(listed, positionsOf(items, earlier))
	for _, numbers := range groups {
		// Each of these has the cells of the lists first.
		var rows [][][]byte
		for _, number := range numbers {
			rows = append(rows, cellsAt(Row(items, number)[1:], telling))
		}
		if earlier != nil {
			rows = distinctRows(rows)
		}
		cells := cellsAt(Row(items, numbers[0])[1:], kept)
		row := append([][]byte{asCSV(cells)}, cells...)
		for position, i := range listed {
			list, err := listOf(rows, position)
			if err != nil {
				return nil, fmt.Errorf("{%s...} of the rows with %s: %w", items.Columns[i], row[0], err)
			}
			row = append(row, list)
		}
		AddRow(gathered, row)
	}
	return gathered, nil
}

// positionsOf leaves out the columns that the table lacks.
func positionsOf(items *pb.Items, columns []string) (positions []int) {
	for _, column := range columns {
		if i := ColumnNamed(items, column); i >= 0 {
			positions = append(positions, i)
		}
	}
	return positions
}

func cellsAt(row [][]byte, positions []int) (cells [][]byte) {
	for _, i := range positions {
		cells = append(cells, row[i])
	}
	return cells
}

// distinctRows keeps the first of those that agree.
func distinctRows(rows [][][]byte) [][][]byte {
	seen := map[string]bool{}
	return slices.DeleteFunc(rows, func(row [][]byte) bool {
		key := string(bytes.Join(row, []byte{0}))
		isRepeat := seen[key]
		seen[key] = true
		return isRepeat
	})
}

// RepeatedWord returns a value that stands twice in a gathered row's lists, beside the same values of the others.
func RepeatedWord(items *pb.Items) (word string, isRepeated bool) {
	var lists []int
	for i, column := range items.GetColumns() {
		if strings.HasSuffix(column, placeholder.ListMark) {
			lists = append(lists, i)
		}
	}
	for row := 0; len(lists) > 0 && row < len(items.Rows); row++ {
		var words []string
		for _, list := range cellsAt(Row(items, row)[1:], lists) {
			values := strings.Split(string(list), "\n")
			words = append(words, make([]string, max(0, len(values)-len(words)))...)
			for i, value := range values {
				words[i] += value + " "
			}
		}
		slices.Sort(words)
		for i := 1; i < len(words); i++ {
			if words[i] == words[i-1] {
				return strings.TrimSpace(words[i]), true
			}
		}
	}
	return "", false
}

// groupRows returns the numbers of the rows of each key, in the order of the table.
func groupRows(items *pb.Items, keyOf func(int) string) (groups [][]int) {
	numbers := map[string]int{}
	for row := range items.Rows {
		key := keyOf(row)
		if _, isKnown := numbers[key]; !isKnown {
			numbers[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[numbers[key]] = append(groups[numbers[key]], row)
	}
	return groups
}

// firstVaried has, for each column, the cells of a row of the first group whose rows differ in it, or nil.
func firstVaried(items *pb.Items, groups [][]int) [][][]byte {
	varied := make([][][]byte, len(items.Columns))
	for _, numbers := range groups {
		first := Row(items, numbers[0])[1:]
		for _, number := range numbers[1:] {
			for column, cell := range Row(items, number)[1:] {
				if varied[column] == nil && !bytes.Equal(cell, first[column]) {
					varied[column] = first
				}
			}
		}
	}
	return varied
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
