package each

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// A row is the cells of one record, and the line where it starts.
type row struct {
	line int
	// joined takes far less memory than a list would.
	joined string
}

// cellBreak is in no text.
const cellBreak = "\x00"

func newRow(line int, cells []string) row { return row{line, strings.Join(cells, cellBreak)} }

func (r row) cells() []string { return strings.Split(r.joined, cellBreak) }

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// countFilled counts the cells that are not blank.
func countFilled(cells []string) (count int) {
	for _, cell := range cells {
		if !isBlank(cell) {
			count++
		}
	}
	return count
}

// A table is a header, and the file's lines.
type table struct {
	*reader
	head  header
	lines [][]byte
	// size is that of the file.
	size int
	// padded is set if the file is laid out with spaces after its delimiters. Otherwise spaces are data.
	padded bool
}

func newParser(data []byte, delimiter rune) *csv.Reader {
	parser := csv.NewReader(bytes.NewReader(data))
	parser.Comma = delimiter
	// checkWidth has a better message for a row of the wrong width.
	parser.FieldsPerRecord = -1
	return parser
}

// splitRows returns the header's row, and all that follow it.
func (t *table) splitRows() ([]row, error) {
	if t.quotes == no {
		return t.plainRows()
	}
	rows, err := t.quotedRows()
	fault, isFault := errors.AsType[*csv.ParseError](err)
	// Most tab-separated text, unlike a spreadsheet's, gives quotes no meaning.
	mayIgnoreQuotes := t.head.delimiter == '\t' && t.quotes == unsaid
	switch {
	case isFault && mayIgnoreQuotes:
		return t.plainRows()
	case isFault:
		return nil, t.errorAt(t.head.line-1+fault.StartLine, "%w: put a cell that holds quotes inside quotes, "+
			`and double those in it ("5"" disk"), or add --each-format %s,no-quotes`, fault.Err, t.kind)
	case err != nil || t.quotes == yes:
		return rows, err
	}
	return rows, t.checkQuotes(rows)
}

// plainCells splits a line as if quotes were plain text.
func (t *table) plainCells(line []byte) []string {
	cells := strings.Split(strings.TrimSuffix(string(line), "\n"), string(t.head.delimiter))
	if t.padded {
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
	}
	return cells
}

// needsQuotes reports whether a line would have the wrong number of cells if quotes were plain text.
func (t *table) needsQuotes(line []byte) bool {
	return !isEmptyRow(line) && len(t.plainCells(line)) != len(t.head.cells)
}

// leavesOut reports whether a line below the header is a comment. One with no delimiter can be nothing else.
func (t *table) leavesOut(number int) (bool, error) {
	line := t.lines[number-1]
	if number == t.head.line || !startsWithHash(line) {
		return false, nil
	}
	isProse := t.head.filled() > 1 && countFilled(t.plainCells(line)) == 1
	if isProse && t.comments == unsaid {
		return true, nil
	}
	return t.isComment(number, line)
}

func (t *table) plainRows() (rows []row, _ error) {
	for number := t.head.line; number <= len(t.lines); number++ {
		leftOut, err := t.leavesOut(number)
		if err != nil {
			return nil, err
		}
		if !leftOut {
			rows = append(rows, newRow(number, t.plainCells(t.lines[number-1])))
		}
	}
	return rows, nil
}

func (t *table) quotedRows() (rows []row, _ error) {
	body, err := t.withoutComments()
	if err != nil {
		return nil, err
	}
	parser := newParser(body, t.head.delimiter)
	parser.TrimLeadingSpace = t.padded && t.head.delimiter != '\t'
	parser.ReuseRecord = true
	for {
		cells, err := parser.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		if t.padded {
			t.trimUnquoted(parser, cells)
		}
		number, _ := parser.FieldPos(0)
		rows = append(rows, newRow(t.head.line-1+number, cells))
	}
}

// trimUnquoted takes the padding off the cells that the parser has just read, except for those in quotes.
func (t *table) trimUnquoted(parser *csv.Reader, cells []string) {
	for i := range cells {
		// Both count from 1, and the parser's first line is the header.
		number, column := parser.FieldPos(i)
		line := t.lines[t.head.line+number-2]
		if !bytes.HasPrefix(line[min(column-1, len(line)):], []byte(`"`)) {
			cells[i] = strings.TrimSpace(cells[i])
		}
	}
}

// withoutComments returns the text from the header on, with comments blanked. A # inside a quoted cell is none.
func (t *table) withoutComments() ([]byte, error) {
	body := make([]byte, 0, t.size)
	inQuotes := false
	for number := t.head.line; number <= len(t.lines); number++ {
		line := t.lines[number-1]
		if !inQuotes {
			leftOut, err := t.leavesOut(number)
			if err != nil {
				return nil, err
			}
			if leftOut {
				line = []byte("\n")
			}
		}
		body = append(body, line...)
		if bytes.Count(line, []byte(`"`))%2 == 1 {
			inQuotes = !inQuotes
		}
	}
	return body, nil
}

// checkQuotes refuses rows that would make a valid but different table if quotes were plain text.
func (t *table) checkQuotes(rows []row) error {
	if bytes.HasPrefix(t.lines[t.head.line-1], []byte(`"`)) {
		return nil
	}
	firstDoubtful := 0
	for _, next := range rows[1:] {
		if !bytes.Contains(t.lines[next.line-1], []byte(`"`)) {
			continue
		}
		lineEnds := strings.Count(next.joined, "\n")
		if slices.ContainsFunc(t.lines[next.line-1:next.line+lineEnds], t.needsQuotes) {
			return nil
		}
		if firstDoubtful != 0 {
			continue
		}
		isDoubtful := lineEnds > 0 || t.head.delimiter == '\t' && t.losesQuotes(next)
		if isDoubtful {
			firstDoubtful = next.line
		}
	}
	if firstDoubtful == 0 {
		return nil
	}
	return t.errorAt(firstDoubtful, `a cell starts with ", which could open a quoted cell, as a spreadsheet writes it, `+
		"or be part of the text: add --each-format %s,quotes for the first, or %[1]s,no-quotes for the second", t.kind)
}

// losesQuotes reports whether a cell that the command uses is quoted.
func (t *table) losesQuotes(quoted row) bool {
	for i, cell := range t.plainCells(t.lines[quoted.line-1]) {
		if strings.HasPrefix(cell, `"`) && t.isUsed(columnName(i, t.head.cells[i])) {
			return true
		}
	}
	return false
}
