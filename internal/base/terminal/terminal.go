// Package terminal turns what a program has written into the lines that a terminal would be left with. It follows
// the cursor, as progress bars and tput move it, and drops colours. Passwords are masked.
package terminal

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/secret"
)

// These bound how far the cursor can be sent. Lines themselves may be longer, and do not wrap.
const (
	screenHeight = 100
	screenWidth  = 250
	tabWidth     = 8
)

// Line is a row of the terminal.
type Line struct {
	Text string
	// Offset is where in the output the row began.
	Offset int
}

// sequence matches what follows an escape: a control sequence, a string such as a title, or a short sequence such as
// the choice of a character set. Each may be cut off by the end of the output.
var sequence = lazy.Regexp(`^(?:\[([0-?]*)[ -/]*([@-~]|$)|[\]PX^_][^\x07\x1b\n]*\x07?|([ -/]*[0-~]?))`)

type row struct {
	cells  []rune
	offset int
}

type screen struct {
	rows []row
	// cleared is the first row since the screen was last cleared. Those above it stay, as in a terminal's history.
	cleared     int
	at, savedAt position
	offset      int
	// isSentHome is set while the last sequence has been one that sends the cursor to a place on the screen.
	isSentHome bool
}

type position struct{ row, column int }

// Render takes all of one stream, or its end.
func Render(output []byte) (lines []Line) {
	s := &screen{}
	for s.offset < len(output) {
		s.offset += s.take(output[s.offset:])
	}
	for _, r := range s.rows {
		lines = append(lines, Line{secret.Mask(strings.TrimRight(string(r.cells), " ")), r.offset})
	}
	// A bar that has gone leaves its row blank, below what is still to be written.
	for len(lines) > s.at.row && lines[len(lines)-1].Text == "" {
		lines = lines[:len(lines)-1]
	}
	return lines
}

// LastLines returns the last lines that are not blank.
func LastLines(output string, count int) (lines []string) {
	for _, line := range Render([]byte(output)) {
		if line.Text != "" {
			lines = append(lines, line.Text)
		}
	}
	return lines[max(0, len(lines)-count):]
}

// take carries out the text or the control that comes next, and returns its length.
func (s *screen) take(rest []byte) int {
	switch rest[0] {
	case '\n':
		s.currentRow()
		s.at = position{s.at.row + 1, 0}
	case '\r':
		s.at.column = 0
	case '\b':
		s.moveTo(s.at.row, s.at.column-1)
	case '\t':
		s.at.column += tabWidth - s.at.column%tabWidth
	case '\x1b':
		return 1 + s.takeSequence(rest[1:])
	default:
		return s.takeText(rest)
	}
	return 1
}

func (s *screen) takeText(rest []byte) int {
	length := bytes.IndexAny(rest, "\n\r\b\t\x1b")
	if length < 0 {
		length = len(rest)
	}
	text := string(rest[:length])
	// What is written over a line may cover the name by which a password is known.
	if length < len(rest) && (rest[length] == '\r' || rest[length] == '\x1b') {
		text = secret.Mask(text)
	}
	r := s.currentRow()
	for _, character := range text {
		if unicode.IsControl(character) {
			continue
		}
		for len(r.cells) <= s.at.column {
			r.cells = append(r.cells, ' ')
		}
		r.cells[s.at.column] = character
		s.at.column++
	}
	return length
}

func (s *screen) takeSequence(rest []byte) int {
	match := sequence().FindSubmatch(rest)
	parameters, command, short := string(match[1]), string(match[2]), string(match[3])
	switch {
	case short == "7" || command == "s":
		s.savedAt = s.at
	case short == "8" || command == "u":
		s.moveTo(s.savedAt.row, s.savedAt.column)
	case short == "M":
		s.moveTo(s.at.row-1, s.at.column)
	case command == "K":
		s.eraseInLine(parameters)
	case command == "J":
		s.eraseInScreen(parameters)
	default:
		s.moveBy(command, parameters)
	}
	s.isSentHome = command == "H"
	return len(match[0])
}

// moveBy passes over commands that are no moves.
func (s *screen) moveBy(command, parameters string) {
	first, second, _ := strings.Cut(parameters, ";")
	n := distance(first)
	switch command {
	case "A":
		s.moveTo(s.at.row-n, s.at.column)
	case "B":
		s.moveTo(s.at.row+n, s.at.column)
	case "C":
		s.moveTo(s.at.row, s.at.column+n)
	case "D":
		s.moveTo(s.at.row, s.at.column-n)
	case "E":
		s.moveTo(s.at.row+n, 0)
	case "F":
		s.moveTo(s.at.row-n, 0)
	case "G":
		s.moveTo(s.at.row, n-1)
	case "d":
		s.moveTo(s.top()+n-1, s.at.column)
	case "H", "f":
		s.moveTo(s.top()+n-1, distance(second)-1)
	}
}

func distance(parameter string) int {
	n, _ := strconv.ParseUint(parameter, 10, 16)
	return max(1, int(n))
}

// top is the first row that has not scrolled off the screen.
func (s *screen) top() int { return max(s.cleared, max(len(s.rows), s.at.row+1)-screenHeight) }

func (s *screen) moveTo(row, column int) {
	top := s.top()
	lowest := top + screenHeight - 1
	s.at = position{min(max(row, top), lowest), min(max(column, 0), max(s.at.column, screenWidth))}
}

// currentRow adds rows up to the cursor's.
func (s *screen) currentRow() *row {
	for len(s.rows) <= s.at.row {
		s.rows = append(s.rows, row{offset: s.offset})
	}
	return &s.rows[s.at.row]
}

func (s *screen) eraseInLine(part string) {
	r := s.currentRow()
	switch part {
	case "1":
		n := min(s.at.column+1, len(r.cells))
		copy(r.cells, slices.Repeat([]rune{' '}, n))
	case "2":
		r.cells = nil
	default:
		r.cells = r.cells[:min(s.at.column, len(r.cells))]
	}
}

// eraseInScreen starts a new screen in the place of clearing a whole one, so that no output is lost to `clear`.
func (s *screen) eraseInScreen(part string) {
	isBelow := part == "" || part == "0"
	isAtHome := s.at == position{s.top(), 0}
	switch {
	case part == "2" || isBelow && isAtHome && s.isSentHome:
		s.cleared = len(s.rows)
		s.at = position{s.cleared, 0}
	case isBelow && s.at.row < len(s.rows):
		s.eraseInLine("0")
		s.rows = s.rows[:s.at.row+1]
	}
}
