// Package text words messages, and makes users' bytes safe to store, show and quote.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Valid makes s fit for a protobuf string, which must be UTF-8.
func Valid(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// Printable escapes what would break a line or drive a terminal.
func Printable(s string) string {
	s = Valid(s)
	if !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Shorten cuts s to at most limit characters.
func Shorten(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}

// LastLines returns the last n lines of s that are not blank.
func LastLines(s string, n int) []string {
	var lines []string
	for line := range strings.Lines(s) {
		line = strings.TrimRight(line, " \t\r\n")
		// A progress bar redraws its line; only the last drawing counts.
		line = line[strings.LastIndexByte(line, '\r')+1:]
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-n):]
}

// Strings converts stored bytes.
func Strings(list [][]byte) []string {
	out := make([]string, len(list))
	for i, item := range list {
		out[i] = string(item)
	}
	return out
}

// Bytes converts strings for storing.
func Bytes(list []string) [][]byte {
	out := make([][]byte, len(list))
	for i, item := range list {
		out[i] = []byte(item)
	}
	return out
}
