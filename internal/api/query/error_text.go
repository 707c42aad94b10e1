package query

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/terminal"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// This file says what in a task's standard error is its error, and what in that differs from task to task.

const (
	searchedLines  = 20
	mostErrorLines = 3
	// mostValues bounds the words that are taken out of one error.
	mostValues = 200
)

var errorWords = []string{
	"error", "exception", "fatal", "panic", "abort", "fail", "cannot", "can't", "could not", "unable", "no such",
	"not found", "denied", "invalid", "killed",
}

// soundsLikeError passes over indented lines, which are those of stack traces.
func soundsLikeError(line string) bool {
	lower := strings.ToLower(line)
	has := func(word string) bool { return strings.Contains(lower, word) }
	return line[0] != ' ' && slices.ContainsFunc(errorWords, has)
}

// errorLines returns the last line, after the few before it that sound like errors. The last alone may be the same for
// any error, as R's "Execution halted" is.
func errorLines(stderr []byte) (kept []string) {
	lines := terminal.LastLines(string(stderr), searchedLines)
	for i, line := range lines {
		if i == len(lines)-1 || soundsLikeError(line) {
			kept = append(kept, line)
		}
	}
	return kept[max(0, len(kept)-mostErrorLines):]
}

// mainError is the one line that says most, or "".
func mainError(stderr []byte) string {
	lines := errorLines(stderr)
	for _, line := range slices.Backward(lines) {
		if soundsLikeError(line) {
			return line
		}
	}
	// It has only the last line, if any.
	return strings.TrimSpace(strings.Join(lines, ""))
}

// number also takes fractions, signs, addresses and hashes.
var number = lazy.Regexp(`-?(?:\b(?:0x)?[0-9a-fA-F]*\d[0-9a-fA-F]*\b|\d+)(?:[.,]\d+)*(?:[eE][+-]?\d+)?`)

// blank stands for what has been taken out. Numbers and values have the same, as a value may be a number.
const blank = "\x00"

func withoutNumbers(message string) string {
	// Numbers are often padded.
	return strings.Join(strings.Fields(number().ReplaceAllString(message, blank)), " ")
}

// withoutOwnValues takes out the task's item, its cells and its node, also as the last part or the stem of a path.
// It takes a message that is withoutNumbers.
func withoutOwnValues(message string, task *pb.Task) string {
	given := []string{string(task.Item), task.Attempts[len(task.Attempts)-1].Node}
	for _, cell := range task.Cells {
		given = append(given, strings.Split(string(cell.Value), "\n")...)
	}
	var values []string
	for _, value := range given[:min(len(given), mostValues)] {
		name := path.Base(value)
		stem, _, _ := strings.Cut(name, ".")
		values = append(values, withoutNumbers(value), withoutNumbers(name), withoutNumbers(stem))
	}
	slices.SortStableFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range values {
		if strings.ContainsFunc(value, unicode.IsLetter) {
			message = withoutWord(message, value)
		}
	}
	return message
}

// withoutWord leaves alone what is part of a longer word.
func withoutWord(message, word string) string {
	var kept strings.Builder
	for {
		before, after, isFound := strings.Cut(message, word)
		kept.WriteString(before)
		if !isFound {
			return kept.String()
		}
		previous, _ := utf8.DecodeLastRuneInString(kept.String())
		next, _ := utf8.DecodeRuneInString(after)
		if unicode.IsLetter(previous) || unicode.IsLetter(next) {
			kept.WriteString(word)
		} else {
			kept.WriteString(blank)
		}
		message = after
	}
}
