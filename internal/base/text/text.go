// Package text words messages, and makes users' bytes safe to store, show and quote.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/base/lazy"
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
		if line = line[strings.LastIndexByte(line, '\r')+1:]; line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-n):]
}

// Number writes n with commas.
func Number[N ~int | ~int64 | ~uint32](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Figure writes a measure with three digits, or all before the point.
func Figure(x float64) string {
	if x >= 99.95 {
		return Number(int64(x + 0.5))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Percent writes a share of 1.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// Count writes "1 task" or "2 tasks".
func Count[N ~int | ~int64 | ~uint32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

var plainWord = lazy.Regexp(`^[A-Za-z0-9_@%+=:,./-]+$`)

// IsPlainWord reports whether a shell takes s as it is.
func IsPlainWord(s string) bool { return plainWord().MatchString(s) }

// ShellJoin writes words so that a POSIX shell reads them back unchanged.
func ShellJoin(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if !plainWord().MatchString(word) || i == 0 && strings.Contains(word, "=") {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

// Exports writes NAME=VALUE for a POSIX shell.
func Exports(env []string) string {
	var lines strings.Builder
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		lines.WriteString("export " + name + "=" + ShellJoin(value) + "\n")
	}
	return lines.String()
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

// Rate writes a rate for a second, a minute or an hour, whichever reads best.
func Rate(perSecond float64) string {
	switch {
	case perSecond >= 10:
		return Number(int64(perSecond)) + "/s"
	case perSecond >= 1:
		return fmt.Sprintf("%.1f/s", perSecond)
	case perSecond >= 1.0/60:
		return fmt.Sprintf("%.1f/min", perSecond*60)
	}
	return fmt.Sprintf("%.1f/h", perSecond*3600)
}
