package each

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lazy"
	"github.com/muster-hpc/muster/internal/placeholder"
	"github.com/muster-hpc/muster/internal/text"
)

// headerSearch is how many rows of titles and notes may stand above a header.
const headerSearch = 30

// Excel reads, and some exports write, a first line that names the delimiter.
var delimiterLine = lazy.Regexp(`^"?sep=([,;|\t])"?\n`)

// A row is the cells of one record, and the line where it starts.
type row struct {
	line  int
	cells []string
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

func (r row) filled() int { return len(slices.DeleteFunc(slices.Clone(r.cells), isBlank)) }

// A header is one reading of where a table starts.
type header struct {
	row
	offset    int
	delimiter rune
	// matches is how many of its cells the command mentions.
	matches int
}

func (r *reader) readTable(data []byte, format string) error {
	if err := text.CheckUTF8(r.file, data); err != nil {
		return err
	}
	head, found := r.findHeader(data, format)
	if !found {
		return nil
	}
	// Spaces after the header's delimiters show that the file is laid out with them. Otherwise they are data.
	padded := slices.ContainsFunc(head.cells[1:], func(cell string) bool { return !isBlank(cell) && cell[0] == ' ' })
	rows, err := r.parse(data[head.offset:], head, padded)
	if err != nil {
		return err
	}
	var kept []int
	for i, cell := range rows[0].cells {
		if !isBlank(cell) {
			kept, r.items.Columns = append(kept, i), append(r.items.Columns, strings.TrimSpace(cell))
		}
	}
	if err := r.checkColumns(head.line); err != nil {
		return err
	}
	if head.matches == 0 {
		r.warning = r.errorAt(head.line, "%q is taken as the header, and is no task; for a plain list, add --each-format lines",
			text.Shorten(joinCells(r.items.Columns), 60))
	}
	for _, next := range rows[1:] {
		if err := r.addRow(rows[0], next, kept); err != nil {
			return err
		}
	}
	return nil
}

// findHeader takes the first row that names the most of the command's placeholders. If none names any, it takes
// the first that is as wide as the widest, which passes over titles.
func (r *reader) findHeader(data []byte, format string) (best header, found bool) {
	delimiters, offset, number := []rune{',', ';', '\t', '|'}, 0, 0
	if format == "tsv" {
		delimiters = []rune{'\t'}
	}
	if match := delimiterLine().FindSubmatch(data); match != nil {
		delimiters, offset, number = []rune{rune(match[1][0])}, len(match[0]), 1
	}
	seen := 0
	for line := range bytes.Lines(data[offset:]) {
		number++
		for _, delimiter := range delimiters {
			parser := newParser(data[offset:], delimiter)
			parser.LazyQuotes = true
			cells, _ := parser.Read()
			candidate := header{row: row{number, cells}, offset: offset, delimiter: delimiter}
			if len(bytes.Trim(line, ",;|\t \n\"")) == 0 || candidate.filled() == 0 {
				continue
			}
			for _, cell := range cells {
				if r.isMentioned(strings.Trim(cell, `" `)) {
					candidate.matches++
				}
			}
			if !found || candidate.beats(best) {
				best, found = candidate, true
			}
		}
		if offset, seen = offset+len(line), seen+min(1, len(bytes.TrimSpace(line))); seen > headerSearch {
			break
		}
	}
	return best, found
}

func (h header) beats(other header) bool {
	if h.matches != other.matches {
		return h.matches > other.matches
	}
	// A title has one cell. A wider row further down than a real header is only ragged data.
	return h.filled() > other.filled() && (h.line == other.line || h.matches == 0 && other.filled() == 1)
}

func newParser(data []byte, delimiter rune) *csv.Reader {
	parser := csv.NewReader(bytes.NewReader(data))
	parser.Comma, parser.FieldsPerRecord = delimiter, -1
	return parser
}

func (r *reader) parse(data []byte, head header, padded bool) ([]row, error) {
	parser := newParser(data, head.delimiter)
	parser.TrimLeadingSpace = padded && head.delimiter != '\t'
	var lines [][]byte
	if padded {
		lines = slices.Collect(bytes.Lines(data))
	}
	var rows []row
	for {
		cells, err := parser.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok && head.delimiter == '\t' {
			return splitTabs(data, head.line), nil
		} else if ok {
			const remedy = `put a cell that holds quotes inside quotes, and double those in it ("5"" disk")`
			return nil, r.errorAt(head.line-1+fault.StartLine, "%w: %s", fault.Err, remedy)
		}
		for i := 0; padded && i < len(cells); i++ {
			if line, column := parser.FieldPos(i); !bytes.HasPrefix(lines[line-1][min(column-1, len(lines[line-1])):], []byte(`"`)) {
				cells[i] = strings.TrimSpace(cells[i])
			}
		}
		line, _ := parser.FieldPos(0)
		rows = append(rows, row{head.line - 1 + line, cells})
	}
}

// splitTabs reads tab-separated text that, unlike a spreadsheet's, gives quotes no meaning.
func splitTabs(data []byte, firstLine int) []row {
	var rows []row
	for i, line := range strings.Split(string(data), "\n") {
		rows = append(rows, row{firstLine + i, strings.Split(line, "\t")})
	}
	return rows
}

func (r *reader) addRow(head, next row, kept []int) error {
	if next.filled() == 0 {
		return nil
	}
	width := kept[len(kept)-1] + 1
	if len(next.cells) < width || (row{cells: next.cells[width:]}).filled() > 0 {
		remedy := "quote a cell that holds the delimiter"
		if len(next.cells) < width {
			remedy = "complete the row, or remove it"
		}
		return r.errorAt(next.line, "the row has %s, but the header on line %d has %d: %s",
			text.Count(len(next.cells), "cell"), head.line, width, remedy)
	}
	cells := make([]string, len(kept))
	for i, position := range kept {
		cells[i] = next.cells[position]
	}
	sameName := func(a, b string) bool { return placeholder.Canonical(a) == placeholder.Canonical(b) }
	if len(cells) > 1 && slices.EqualFunc(cells, r.items.Columns, sameName) {
		return r.errorAt(next.line, "the header appears again: remove the row")
	}
	return r.add(next.line, joinCells(cells), cells)
}

// joinCells gives a row one spelling, however the file was saved.
func joinCells(cells []string) string {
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
