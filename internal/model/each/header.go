package each

import (
	"bytes"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// mostRowsAbove is how many rows of titles and notes may stand above a header.
const mostRowsAbove = 30

// Excel reads, and some exports write, a first line that names the delimiter.
var delimiterLine = lazy.Regexp(`^"?sep=([,;|\t])"?$`)

// A header is one reading of where a table starts.
type header struct {
	line      int
	cells     []string
	delimiter rune
	// matches is how many of its cells the command mentions.
	matches   int
	commented bool
}

func (h header) filled() int { return countFilled(h.cells) }

// headerAt reads the line at an index as the header.
func (r *reader) headerAt(lines [][]byte, index int, delimiter rune) header {
	const mostLines = 5 // A spreadsheet's heading may be wrapped.
	parser := newParser(bytes.Join(lines[index:min(index+mostLines, len(lines))], nil), delimiter)
	parser.LazyQuotes = true
	cells, _ := parser.Read()
	h := header{line: index + 1, cells: cells, delimiter: delimiter, commented: startsWithHash(lines[index])}
	for i, cell := range cells {
		if r.isMentioned(strings.Trim(columnName(i, cell), `" `)) {
			h.matches++
		}
	}
	return h
}

// columnName takes off the mark of a header such as #CHROM.
func columnName(position int, cell string) string {
	name := strings.TrimSpace(cell)
	if position == 0 && strings.Trim(name, "# ") != "" {
		return strings.TrimLeft(name, "# ")
	}
	return name
}

func isEmptyRow(line []byte) bool { return len(bytes.Trim(line, ",;|\t \n\"")) == 0 }

// findHeader takes the first row that names the most of the command's placeholders. If none names any, it takes
// the first that is as wide as the widest, which passes over titles. Its line is 0 if there is none.
func (r *reader) findHeader(lines [][]byte) (best header) {
	delimiters, first := r.delimiters(lines)
	rowsSeen := 0
	for index := first; index < len(lines) && rowsSeen <= mostRowsAbove; index++ {
		if isEmptyRow(lines[index]) {
			continue
		}
		if !startsWithHash(lines[index]) {
			rowsSeen++
		}
		for _, delimiter := range delimiters {
			candidate := r.headerAt(lines, index, delimiter)
			isComment := candidate.commented && candidate.matches == 0 && r.comments == yes
			if isComment {
				continue
			}
			if best.line == 0 || candidate.beats(best) {
				best = candidate
			}
		}
	}
	return best
}

// delimiters returns those to try, and the index of the first line after any that names one.
func (r *reader) delimiters(lines [][]byte) (_ []rune, first int) {
	if len(lines) > 0 {
		if match := delimiterLine().FindSubmatch(bytes.TrimSuffix(lines[0], []byte("\n"))); match != nil {
			return []rune{rune(match[1][0])}, 1
		}
	}
	if r.kind == "tsv" {
		return []rune{'\t'}, 0
	}
	return []rune{',', ';', '\t', '|'}, 0
}

// beats reports whether h is a better reading than one that was found before it.
func (h header) beats(other header) bool {
	if h.matches != other.matches {
		return h.matches > other.matches
	}
	if h.matches > 0 && h.commented != other.commented {
		return other.commented
	}
	// A title has one cell. A wider row further down than a real header is only ragged data.
	otherIsTitle := h.matches == 0 && other.filled() == 1
	mayReplace := h.line == other.line || otherIsTitle
	return mayReplace && h.filled() > other.filled()
}

// checkAbove refuses to pass over a row that looks more like data than like a title.
func (r *reader) checkAbove(lines [][]byte, head header) error {
	for index, line := range lines[:head.line-1] {
		cannotBeData := isEmptyRow(line) || startsWithHash(line) || delimiterLine().Match(bytes.TrimSpace(line))
		if cannotBeData {
			continue
		}
		filled := r.headerAt(lines, index, head.delimiter).filled()
		fitsTable := filled > 1 && head.filled() > 1 && 4*filled >= 3*head.filled()
		// In one column only a gap tells a title from an item.
		fitsList := filled == 1 && head.filled() == 1 && !slices.ContainsFunc(lines[index:head.line], isEmptyRow)
		if fitsTable || fitsList {
			return r.errorAt(index+1, "the row stands above the header on line %d, and could be a title or data: "+
				"start it with # if it is a title, or else move it below the header", head.line)
		}
	}
	return nil
}

var numberCell = lazy.Regexp(`^\s*[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?\s*$`)

// checkIsHeader refuses a first row that could be an item. If neither the command nor --each-format shows it to be a
// header, only a word above a column of numbers does.
func (r *reader) checkIsHeader(head header, rows []row) error {
	mentionsColumn := slices.ContainsFunc(r.mentioned, func(name string) bool { return name != "" })
	if head.matches > 0 || mentionsColumn {
		return nil
	}
	if head.commented && r.comments == unsaid {
		return r.errorAt(head.line, "the row starts with #, so it could be a comment or the header: "+
			"add --each-format %s,comments or %[1]s,no-comments", r.kind)
	}
	if r.kindGiven || hasWordAboveNumbers(head, rows) {
		return nil
	}
	return r.errorAt(head.line, "%q could be a header or the first item: "+
		"add --each-format %s if it is a header, or else --each-format lines",
		text.Shorten(JoinCells(head.cells), 60), r.kind)
}

func hasWordAboveNumbers(head header, rows []row) bool {
	for i, name := range head.cells {
		lacksNumber := func(next row) bool {
			cells := next.cells()
			return i >= len(cells) || !numberCell().MatchString(cells[i])
		}
		isWord := !isBlank(name) && !numberCell().MatchString(name)
		if isWord && !slices.ContainsFunc(rows, lacksNumber) {
			return true
		}
	}
	return false
}
