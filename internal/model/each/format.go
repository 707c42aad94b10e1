package each

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Kinds lists the formats that --each-format takes.
var Kinds = []string{"lines", "nul", "csv", "tsv", "json", "jsonl"}

// A choice settles a file that can be read in two ways.
type choice int

const (
	unsaid choice = iota
	yes
	no
)

// Format is how to read a file. Its zero value goes by the file's name, and refuses what has two readings.
type Format struct {
	kind string
	// These say whether quotes group a cell, whether a row that starts with # or a last row of totals is left out, and
	// whether spaces around a value are dropped.
	quotes, comments, footer, trim choice
	// section is that of a sample sheet.
	section string
}

// ParseFormat reads a kind and choices, with commas between: tsv,no-quotes.
func ParseFormat(s string) (f Format, _ error) {
	choices := map[string]*choice{"quotes": &f.quotes, "comments": &f.comments, "footer": &f.footer, "trim": &f.trim}
	for word := range strings.SplitSeq(strings.ToLower(s), ",") {
		section, isSection := strings.CutPrefix(word, "section=")
		negated := choices[strings.TrimPrefix(word, "no-")]
		switch {
		case slices.Contains(Kinds, word) && f.kind == "":
			f.kind = word
		case isSection:
			f.section = section
		case choices[word] != nil:
			*choices[word] = yes
		case negated != nil:
			*negated = no
		default:
			return f, fmt.Errorf("choose one of %s; after a comma may come "+
				"[no-]quotes, [no-]comments, [no-]footer, [no-]trim or section=NAME", strings.Join(Kinds, ", "))
		}
	}
	return f, nil
}

func kindOf(file string) string {
	switch extension := strings.ToLower(filepath.Ext(file)); extension {
	case ".csv", ".tsv", ".json", ".jsonl":
		return extension[1:]
	case ".ndjson":
		return "jsonl"
	}
	return "lines"
}
