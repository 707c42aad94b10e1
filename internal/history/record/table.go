package record

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
		table, cell = append(table, `\x22`...), rest
	}
	for cell != "" {
		r, size := utf8.DecodeRuneInString(cell)
		switch i := strings.IndexRune("\\\t\n", r); {
		case i >= 0:
			table = append(table, '\\', `\tn`[i])
		case r == utf8.RuneError || r == '\uFEFF' || unicode.IsControl(r):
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

func unquote(cell string) string {
	if len(cell) < 2 || cell[0] != '"' || cell[len(cell)-1] != '"' {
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
		before, rest, found := strings.Cut(cell, `\`)
		if out.WriteString(before); !found {
			return out.String(), nil
		}
		letter := rest[:min(1, len(rest))]
		if meant, known := map[string]string{`\`: `\`, "t": "\t", "n": "\n", "e": ""}[letter]; known {
			out.WriteString(meant)
			cell = rest[1:]
			continue
		}
		b, err := strconv.ParseUint(rest[len(letter):min(3, len(rest))], 16, 8)
		if letter != "x" || len(rest) < 3 || err != nil {
			return "", fmt.Errorf(`\%s is no escape: write a backslash as \\`, letter)
		}
		out.WriteByte(byte(b))
		cell = rest[3:]
	}
}

// readTable calls heading for the first row, and row for each other one, with as many cells. They last only for the call.
func (r *reader) readTable(file string, data []byte, heading func(cells []string) error, row func(line int, cells []string) error) error {
	data, err := text.Decode(data)
	if err != nil {
		return &text.LineError{File: file, Err: err}
	}
	var cells []string
	number, width := 0, 0
	for line := range bytes.Lines(data) {
		number++
		if line = bytes.TrimSuffix(line, []byte("\n")); len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		cells = cells[:0]
		for cell := range strings.SplitSeq(string(line), "\t") {
			if r.format > 1 {
				cell = unquote(cell)
			}
			if cell, err = unescape(cell); err != nil {
				return &text.LineError{File: file, Line: number, Err: err}
			}
			cells = append(cells, cell)
		}
		switch {
		case width == 0:
			width, err = len(cells), heading(cells)
		case len(cells) != width:
			err = fmt.Errorf("the row has %s, and the heading %d: tabs separate them", text.Count(len(cells), "cell"), width)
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
