package each

import (
	"bytes"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

func (r *reader) readTable(data []byte) error {
	t := &table{reader: r, lines: slices.Collect(bytes.Lines(data))}
	sections := r.dataSections(t.lines)
	isSheet := len(sections) > 0
	if isSheet {
		chosen, err := r.chooseSection(sections)
		if err != nil {
			return err
		}
		t.lines, t.head = chosen.lines, chosen.head
	} else {
		t.head = r.findHeader(t.lines)
	}
	if t.head.filled() == 0 {
		return nil
	}
	if err := r.checkAbove(t.lines, t.head); err != nil {
		return err
	}
	t.padded = slices.ContainsFunc(t.head.cells[1:], func(cell string) bool { return !isBlank(cell) && cell[0] == ' ' })
	rows, err := t.splitRows()
	if err != nil {
		return err
	}
	names, rows := rows[0].cells, slices.DeleteFunc(rows[1:], t.isGap)
	if isSheet {
		// Sequencers' software leaves out empty cells at a row's end.
		for i := range rows {
			rows[i].cells = append(rows[i].cells, make([]string, max(0, len(names)-len(rows[i].cells)))...)
		}
	} else if err := r.checkIsHeader(t.head, rows); err != nil {
		return err
	}
	if rows, err = t.withoutFooter(rows); err != nil {
		return err
	}
	return t.addRows(names, rows)
}

// isGap is false of "", which is how a table of one column has an empty cell.
func (t *table) isGap(next row) bool {
	return next.filled() == 0 && (len(t.head.cells) > 1 || string(bytes.TrimSpace(t.lines[next.line-1])) != `""`)
}

var totalsLabel = lazy.Regexp(`(?i)^\s*(?:grand )?totals?:?\s*$`)

// withoutFooter knows the row of totals that a spreadsheet adds.
func (t *table) withoutFooter(rows []row) ([]row, error) {
	last := len(rows) - 1
	switch {
	case last >= 0 && t.footer == yes:
		return rows[:last], nil
	case last < 1 || t.footer == no || len(rows[last].cells) == 1 || !totalsLabel().MatchString(rows[last].cells[0]):
		return rows, nil
	}
	return nil, t.errorAt(rows[last].line, "the last row could be totals or data: add --each-format %s,footer to leave it out, "+
		"or %[1]s,no-footer to run it", t.kind)
}

func (t *table) addRows(names []string, rows []row) error {
	var kept []int
	for i, name := range names {
		if isBlank(name) {
			continue
		}
		kept = append(kept, i)
		if err := t.addColumn(t.head.line, columnName(i, name)); err != nil {
			return err
		}
	}
	if len(kept) == 0 {
		return nil
	}
	isName := map[string]bool{}
	var used []int
	for i, column := range t.items.Columns {
		isName[placeholder.Canonical(column)] = true
		if t.trim == yes || t.isUsed(column) {
			used = append(used, i)
		}
	}
	for _, next := range rows {
		if err := t.checkWidth(next, kept[len(kept)-1]+1); err != nil {
			return err
		}
		cells := make([]string, len(kept))
		for i, position := range kept {
			cells[i] = next.cells[position]
		}
		if t.repeatsHeader(cells, isName) {
			return t.errorAt(next.line, "the header appears again, as where two files have been joined: remove the row")
		}
		if err := t.trimCells(next.line, cells, used); err != nil {
			return err
		}
		if err := t.add(next.line, JoinCells(cells), cells); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) trimCells(line int, cells []string, used []int) (err error) {
	for _, i := range used {
		if cells[i], err = t.trimmed(line, cells[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) checkWidth(next row, width int) error {
	remedy := "quote a cell that holds the delimiter"
	if len(next.cells) < width {
		remedy = "complete the row, or remove it"
	} else if (row{cells: next.cells[width:]}).filled() == 0 {
		return nil
	}
	return t.errorAt(next.line, "the row has %s, but the header on line %d has %d: %s", text.Count(len(next.cells), "cell"), t.head.line, width, remedy)
}

// repeatsHeader knows a row of nothing but the columns' names, in any order, and one that has a used column's own name in it.
func (t *table) repeatsHeader(cells []string, isName map[string]bool) bool {
	const shortestTelling = 3
	onlyNames := true
	for i, cell := range cells {
		column := t.items.Columns[i]
		if len(column) >= shortestTelling && strings.EqualFold(columnName(i, cell), column) && t.isMentioned(column) {
			return true
		}
		onlyNames = onlyNames && isName[placeholder.Canonical(columnName(i, cell))]
	}
	return onlyNames
}

// JoinCells gives a row one spelling, however the file was saved. That is its {}.
func JoinCells(cells []string) string {
	if len(cells) == 1 {
		return cells[0]
	}
	quoted := slices.Clone(cells)
	for i, cell := range quoted {
		if strings.ContainsAny(cell, ",\"\n") {
			quoted[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
	}
	return strings.Join(quoted, ",")
}
