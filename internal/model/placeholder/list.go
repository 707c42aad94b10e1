package placeholder

import (
	"errors"
	"slices"
	"strings"
)

// A task that gathers rows has a list for each column in which those differ, as in {lane...}. That is a column whose
// name ends in ListMark, and whose cell has a value on each line. A word that holds a list is repeated for each value.

// ListMark ends the name of a list.
const ListMark = "..."

// wordBreaks end a word of a script.
const wordBreaks = " \t\n;&|<>()`"

// HasList reports whether any of the placeholders is one.
func (p Pattern) HasList() bool {
	return slices.ContainsFunc(p, func(piece piece) bool { return piece.isList })
}

// Repeated returns a word once for each value of its lists, or as it is if it has none.
func (p Pattern) Repeated(values Values) []Pattern {
	first := slices.IndexFunc(p, func(piece piece) bool { return piece.isList })
	if first < 0 {
		return []Pattern{p}
	}
	words := make([]Pattern, 1+strings.Count(values.of(p[first].field), "\n"))
	for i := range words {
		words[i] = slices.Clone(p)
	}
	for at, piece := range p {
		if !piece.isList {
			continue
		}
		elements := strings.Split(values.of(piece.field), "\n")
		for i := range min(len(words), len(elements)) {
			words[i][at].isList = false
			words[i][at].element = elements[i]
		}
	}
	return words
}

// scriptWords cuts a script into its words, and what stands between them.
func (p Pattern) scriptWords() (words []Pattern) {
	var word Pattern
	for _, next := range p {
		if first := strings.IndexAny(next.literal, wordBreaks); first >= 0 {
			last := strings.LastIndexAny(next.literal, wordBreaks)
			words = append(words, append(word, plain(next.literal[:first])), Pattern{plain(next.literal[first : last+1])})
			word = nil
			next.literal = next.literal[last+1:]
		}
		word = append(word, next)
	}
	return append(words, word)
}

func plain(s string) piece { return piece{s, reference{field: noField}} }

// WithListsRepeated returns a script in which each word that has a list stands once for each value.
func (p Pattern) WithListsRepeated(values Values) (script Pattern) {
	for _, word := range p.scriptWords() {
		for i, repeated := range word.Repeated(values) {
			if i > 0 {
				script = append(script, plain(" "))
			}
			script = append(script, repeated...)
		}
	}
	return script.joined()
}

// joined puts text that no placeholder follows together with the next, as Parse would.
func (p Pattern) joined() (pattern Pattern) {
	var pending strings.Builder
	for _, piece := range p {
		pending.WriteString(piece.literal)
		if piece.field != noField {
			piece.literal = pending.String()
			pattern = append(pattern, piece)
			pending.Reset()
		}
	}
	return append(pattern, plain(pending.String()))
}

// CheckScriptLists refuses a list whose word cannot be told from what is around it.
func (p Pattern) CheckScriptLists() error {
	for _, word := range p.scriptWords() {
		var written strings.Builder
		for _, piece := range word {
			written.WriteString(piece.literal)
		}
		s := written.String()
		isOpen := strings.Count(s, `"`)%2 != 0 || strings.Count(s, "'")%2 != 0 || strings.HasSuffix(s, `\`)
		if word.HasList() && isOpen {
			return errors.New("the word that holds a list is repeated for each value, so it must stand alone: " +
				"put spaces around it, and no quotes that go on beyond it")
		}
	}
	return nil
}
