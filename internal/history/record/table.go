package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/base/text"
)

// A table has a row on each line, and tabs between its cells. So that a cell can hold any bytes, and an editor changes
// none, it has the escapes \\, \t, \n and \xHH. Blank lines mean nothing, so a blank row starts with \e.
// A spreadsheet may put quotes around a cell, so a cell's own first quote is escaped. Format 1 has no such quotes.

func appendRow(table []byte, cells ...string) []byte {
	if !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
		table = append(table, `\e`...)
	}
	for i, cell := range cells {
		if i > 0 {
			table = append(table, '\t')
		}
		table = appendCell(table, cell)
	}
	return append(table, '\n')
}

func appendCell(table []byte, cell string) []byte {
	if rest, isQuoted := strings.CutPrefix(cell, `"`); isQuoted {
		table = append(table, `\x22`...)
		cell = rest
	}
	for cell != "" {
		r, size := utf8.DecodeRuneInString(cell)
		switch {
		case r == '\\':
			table = append(table, `\\`...)
		case r == '\t':
			table = append(table, `\t`...)
		case r == '\n':
			table = append(table, `\n`...)
		case editorsMayChange(r):
			for _, b := range []byte(cell[:size]) {
				table = fmt.Appendf(table, `\x%02x`, b)
			}
		default:
			table = append(table, cell[:size]...)
		}
		cell = cell[size:]
	}
	return table
}

// editorsMayChange is true of what is not UTF-8, of the byte order mark, and of control characters.
func editorsMayChange(r rune) bool {
	return r == utf8.RuneError || r == '\uFEFF' || unicode.IsControl(r)
}

// unquote drops the quotes that a spreadsheet puts around a cell.
func unquote(cell string) string {
	isQuoted := len(cell) >= 2 && cell[0] == '"' && cell[len(cell)-1] == '"'
	if !isQuoted {
		return cell
	}
	return strings.ReplaceAll(cell[1:len(cell)-1], `""`, `"`)
}

func unescape(cell string) (string, error) {
	if !strings.Contains(cell, `\`) {
		return cell, nil
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(cell, `\`)
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		meant, rest, err := cutEscape(after)
		if err != nil {
			return "", err
		}
		out.WriteString(meant)
		cell = rest
	}
}

var simpleEscapes = map[string]string{`\`: `\`, "t": "\t", "n": "\n", "e": ""}

// cutEscape reads the start of what follows a backslash.
func cutEscape(s string) (meant, rest string, _ error) {
	letter := s[:min(1, len(s))]
	if meant, known := simpleEscapes[letter]; known {
		return meant, s[1:], nil
	}
	if letter == "x" && len(s) >= 3 {
		if b, err := hex.DecodeString(s[1:3]); err == nil {
			return string(b), s[3:], nil
		}
	}
	return "", "", fmt.Errorf(`\%s is no escape: write a backslash as \\`, letter)
}

// readTable calls heading for the first row, and row for each other one, which has as many cells. The slice of cells
// is reused after each call.
func (r *reader) readTable(
	file string, data []byte, heading func(cells []string) error, row func(line int, cells []string) error,
) error {
	data, err := text.Decode(data)
	if err != nil {
		return &text.LineError{File: file, Err: err}
	}
	var cells []string
	var number, width int
	for line := range bytes.Lines(data) {
		number++
		line = bytes.TrimSuffix(line, []byte("\n"))
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		cells = cells[:0]
		for cell := range strings.SplitSeq(string(line), "\t") {
			if r.format > 1 {
				cell = unquote(cell)
			}
			cell, err = unescape(cell)
			if err != nil {
				return &text.LineError{File: file, Line: number, Err: err}
			}
			cells = append(cells, cell)
		}
		switch {
		case width == 0:
			width = len(cells)
			err = heading(cells)
		case len(cells) != width:
			err = fmt.Errorf("the row has %s, and the heading %d: tabs separate them",
				text.Count(len(cells), "cell"), width)
		default:
			err = row(number, cells)
		}
		if err != nil {
			return &text.LineError{File: file, Line: number, Err: err}
		}
	}
	if width == 0 {
		return &text.LineError{File: file, Line: 1, Err: errors.New("it is empty, and must start with its heading")}
	}
	return nil
}
