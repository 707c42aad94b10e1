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
	line  int
	cells []string
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

func (r row) filled() (count int) {
	for _, cell := range r.cells {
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
	// padded is set if the file is laid out with spaces after its delimiters. Otherwise spaces are data.
	padded bool
}

func newParser(data []byte, delimiter rune) *csv.Reader {
	parser := csv.NewReader(bytes.NewReader(data))
	parser.Comma, parser.FieldsPerRecord = delimiter, -1
	return parser
}

// splitRows returns the header's row, and all that follow it.
func (t *table) splitRows() ([]row, error) {
	if t.quotes == no {
		return t.plainRows()
	}
	rows, err := t.quotedRows()
	fault, isFault := errors.AsType[*csv.ParseError](err)
	switch {
	case isFault && t.head.delimiter == '\t' && t.quotes == unsaid:
		// Most tab-separated text, unlike a spreadsheet's, gives quotes no meaning.
		return t.plainRows()
	case isFault:
		return nil, t.errorAt(t.head.line-1+fault.StartLine, `%w: put a cell that holds quotes inside quotes, and double those in it ("5"" disk"), `+
			"or add --each-format %s,no-quotes", fault.Err, t.kind)
	case err != nil || t.quotes == yes:
		return rows, err
	}
	return rows, t.checkQuotes(rows)
}

func (t *table) plainCells(line []byte) []string {
	cells := strings.Split(strings.TrimSuffix(string(line), "\n"), string(t.head.delimiter))
	for i := 0; t.padded && i < len(cells); i++ {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

func (t *table) fits(line []byte) bool { return len(t.plainCells(line)) == len(t.head.cells) }

// leavesOut reports whether a line below the header is a comment. One with no delimiter can be nothing else.
func (t *table) leavesOut(number int) (bool, error) {
	line := t.lines[number-1]
	if number == t.head.line || !startsWithHash(line) {
		return false, nil
	}
	isProse := t.head.filled() > 1 && (row{cells: t.plainCells(line)}).filled() == 1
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
			rows = append(rows, row{number, t.plainCells(t.lines[number-1])})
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
	for {
		cells, err := parser.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		for i := 0; t.padded && i < len(cells); i++ {
			number, column := parser.FieldPos(i)
			line := t.lines[t.head.line+number-2]
			if !bytes.HasPrefix(line[min(column-1, len(line)):], []byte(`"`)) {
				cells[i] = strings.TrimSpace(cells[i])
			}
		}
		number, _ := parser.FieldPos(0)
		rows = append(rows, row{t.head.line - 1 + number, cells})
	}
}

// withoutComments returns the text from the header on, with comments blanked. A # inside a quoted cell is none.
func (t *table) withoutComments() (body []byte, err error) {
	inQuotes := false
	for number := t.head.line; number <= len(t.lines); number++ {
		line, leftOut := t.lines[number-1], false
		if !inQuotes {
			leftOut, err = t.leavesOut(number)
		}
		if err != nil {
			return nil, err
		}
		if leftOut {
			line = []byte("\n")
		}
		body, inQuotes = append(body, line...), inQuotes != (bytes.Count(line, []byte(`"`))%2 == 1)
	}
	return body, nil
}

// checkQuotes refuses rows that would also make a table if quotes were plain text, and another one.
func (t *table) checkQuotes(rows []row) error {
	if bytes.HasPrefix(t.lines[t.head.line-1], []byte(`"`)) {
		return nil
	}
	doubtful := 0
	for _, next := range rows[1:] {
		if !bytes.Contains(t.lines[next.line-1], []byte(`"`)) {
			continue
		}
		spanned := t.lines[next.line-1 : next.line+strings.Count(strings.Join(next.cells, ""), "\n")]
		if slices.ContainsFunc(spanned, func(line []byte) bool { return !isEmptyRow(line) && !t.fits(line) }) {
			return nil
		}
		if doubtful == 0 && (len(spanned) > 1 || t.head.delimiter == '\t' && t.losesQuotes(next)) {
			doubtful = next.line
		}
	}
	if doubtful == 0 {
		return nil
	}
	return t.errorAt(doubtful, `a cell starts with ", which could open a quoted cell, as a spreadsheet writes it, or be part of the text: `+
		"add --each-format %s,quotes for the first, or %[1]s,no-quotes for the second", t.kind)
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
