package classad

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// SyntaxError is a fault at a place in an expression.
type SyntaxError struct {
	Source string
	// Column counts characters from 1, through any line breaks.
	Column int
	Cause  string
}

func errorAt(source string, offset int, cause string) error {
	return &SyntaxError{source, utf8.RuneCountInString(source[:offset]) + 1, cause}
}

// Error gives three lines: the column and the cause, the source, and a caret under the column.
func (e *SyntaxError) Error() string {
	const width = 72
	source := []rune(oneLine(e.Source))
	spot := max(e.Column-1, 0)
	start := max(0, min(spot-width/2, len(source)-width))
	end := min(start+width, len(source))
	if start > 0 {
		source[start] = '…'
	}
	if end < len(source) {
		source[end-1] = '…'
	}
	indent := strings.Repeat(" ", spot-start)
	return fmt.Sprintf("column %d: %s\n  %s\n  %s^", e.Column, e.Cause, string(source[start:end]), indent)
}

// oneLine keeps every character in its column.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
