package text

import "strings"

// Nearest returns the candidate that word is most likely a mistyping of, or "" if none is close.
func Nearest(word string, candidates []string) string {
	typed := []rune(strings.ToLower(word))
	allowed := 1
	if len(typed) >= 8 {
		allowed = 2
	}
	nearest := ""
	for _, candidate := range candidates {
		if edits := distance(typed, []rune(strings.ToLower(candidate))); edits <= allowed {
			nearest = candidate
			allowed = edits - 1
		}
	}
	return nearest
}

// Suggest returns a "did you mean" clause to end a message with, or "".
func Suggest(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return `; did you mean "` + nearest + `"?`
	}
	return ""
}

// distance counts insertions, deletions, changes and swaps of neighbours. Above 2 it may count too few.
func distance(a, b []rune) int {
	if gap := max(len(a)-len(b), len(b)-len(a)); gap > 2 {
		return gap
	}
	// These are three rows of the usual table, in which row i has the distances from a[:i] to each b[:j].
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := 1
			if a[i-1] == b[j-1] {
				change = 0
			}
			row[j] = min(previous[j]+1, row[j-1]+1, previous[j-1]+change)
			isSwap := i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]
			if isSwap {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, previous, row = previous, row, older
	}
	return previous[len(b)]
}
