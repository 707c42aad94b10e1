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
	t := &table{reader: r, lines: slices.Collect(bytes.Lines(data)), size: len(data)}
	sections := r.dataSections(t.lines)
	isSheet := len(sections) > 0
	if isSheet {
		chosen, err := r.chooseSection(sections)
		if err != nil {
			return err
		}
		t.lines = chosen.lines
		t.head = chosen.head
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
	names := rows[0].cells()
	rows = slices.DeleteFunc(rows[1:], t.isGap)
	if isSheet {
		// Sequencers' software leaves out empty cells at a row's end.
		padRows(rows, len(names))
	} else if err := r.checkIsHeader(t.head, rows); err != nil {
		return err
	}
	rows, err = t.withoutFooter(rows)
	if err != nil {
		return err
	}
	return t.addRows(names, rows)
}

func padRows(rows []row, width int) {
	for i := range rows {
		missing := width - len(rows[i].cells())
		rows[i].joined += strings.Repeat(cellBreak, max(0, missing))
	}
}

// isGap reports whether a row is blank. A lone "" is not, as that is how a table of one column has an empty cell.
func (t *table) isGap(next row) bool {
	if !isBlank(strings.ReplaceAll(next.joined, cellBreak, "")) {
		return false
	}
	isEmptyCell := len(t.head.cells) == 1 && string(bytes.TrimSpace(t.lines[next.line-1])) == `""`
	return !isEmptyCell
}

var totalsLabel = lazy.Regexp(`(?i)^\s*(?:grand )?totals?:?\s*$`)

// withoutFooter applies the choice of footer. With no choice, it refuses the row of totals that a spreadsheet adds.
func (t *table) withoutFooter(rows []row) ([]row, error) {
	if len(rows) == 0 || t.footer == no {
		return rows, nil
	}
	if t.footer == yes {
		return rows[:len(rows)-1], nil
	}
	last := rows[len(rows)-1]
	looksLikeTotals := len(rows) > 1 && len(last.cells()) > 1 && totalsLabel().MatchString(last.cells()[0])
	if !looksLikeTotals {
		return rows, nil
	}
	return nil, t.errorAt(last.line, "the last row could be totals or data: "+
		"add --each-format %s,footer to leave it out, or %[1]s,no-footer to run it", t.kind)
}

// addRows makes an item of each row. It leaves out the columns that have no name.
func (t *table) addRows(names []string, rows []row) error {
	// kept has the position of each column in a row.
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
	// toTrim has the columns whose outer spaces are dropped or refused.
	var toTrim []int
	for i, column := range t.items.Columns {
		isName[placeholder.Canonical(column)] = true
		if t.trim == yes || t.isUsed(column) {
			toTrim = append(toTrim, i)
		}
	}
	cells := make([]string, len(kept))
	for number, next := range rows {
		// Its memory may go to the items.
		rows[number] = row{}
		all := next.cells()
		if err := t.checkWidth(next.line, all, kept[len(kept)-1]+1); err != nil {
			return err
		}
		for i, position := range kept {
			cells[i] = all[position]
		}
		if t.repeatsHeader(cells, isName) {
			return t.errorAt(next.line, "the header appears again, as where two files have been joined: remove the row")
		}
		if err := t.trimCells(next.line, cells, toTrim); err != nil {
			return err
		}
		if err := t.add(next.line, JoinCells(cells), cells); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) trimCells(line int, cells []string, columns []int) (err error) {
	for _, i := range columns {
		cells[i], err = t.trimmed(line, cells[i])
		if err != nil {
			return err
		}
	}
	return nil
}

// checkWidth allows blank cells beyond the last column.
func (t *table) checkWidth(line int, cells []string, width int) error {
	var remedy string
	switch {
	case len(cells) < width:
		remedy = "complete the row, or remove it"
	case countFilled(cells[width:]) > 0:
		remedy = "quote a cell that holds the delimiter"
	default:
		return nil
	}
	return t.errorAt(line, "the row has %s, but the header on line %d has %d: %s",
		text.Count(len(cells), "cell"), t.head.line, width, remedy)
}

// repeatsHeader is true of a row of nothing but the columns' names, in any order, and of one in which a column that
// the command mentions has its own name.
func (t *table) repeatsHeader(cells []string, isName map[string]bool) bool {
	// A shorter name, such as "x", could well be a value too.
	const shortestName = 3
	onlyNames := true
	for i, cell := range cells {
		column := t.items.Columns[i]
		isOwnName := len(column) >= shortestName && strings.EqualFold(columnName(i, cell), column)
		if isOwnName && t.isMentioned(column) {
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
