// Package placeholder finds {index}, {}, {column} and parts of paths such as {/.} in users' text, and fills them in.
//
// Names.Parse makes a Pattern of plain text. In a shell's script a value must never be read as code, so there each
// placeholder becomes a variable (Script). Before a job is submitted, Use refuses text and values that cannot be
// what the user meant.
package placeholder

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// A field is a position in a task's values: the built-ins, then the item, then the columns, then a gang's.
type field int

const (
	indexField field = iota
	jobField
	attemptField
	itemField
	firstColumnField
	noField field = -1
)

// Values are what one task's placeholders stand for.
type Values struct {
	Index        int64
	Job, Attempt uint32
	// Row is the item, then a cell for each column.
	Row [][]byte
	// Gang has a value for each of a gang's names.
	Gang []string
}

func (v Values) of(f field) string {
	switch f {
	case noField:
		return ""
	case indexField:
		return strconv.FormatInt(v.Index, 10)
	case jobField:
		return strconv.FormatUint(uint64(v.Job), 10)
	case attemptField:
		return strconv.FormatUint(uint64(v.Attempt), 10)
	}
	if column := int(f - itemField); column < len(v.Row) {
		return string(v.Row[column])
	}
	// The item has its field even in a job with no items.
	return v.Gang[int(f-itemField)-max(1, len(v.Row))]
}

// defaultMark stands between a name and its default, as in a shell: {column:-DEFAULT}.
const defaultMark = ":-"

// A reference is one placeholder.
type reference struct {
	field      field
	part       part
	hasDefault bool
	fallback   string
	// isList is set for a list as a whole. element is set in its place once one value has been chosen, and none is empty.
	isList  bool
	element string
}

func isBlank(value string) bool { return strings.TrimSpace(value) == "" }

func (r reference) value(values Values) string {
	if r.element != "" {
		return r.element
	}
	value := r.part.of(values.of(r.field))
	if r.hasDefault && isBlank(value) {
		return r.fallback
	}
	return value
}

// Pattern is text with placeholders.
type Pattern []piece

// A piece is literal text, followed by a placeholder's value.
type piece struct {
	literal string
	reference
}

// emptyPattern is shared by all the paths that tasks leave out.
var emptyPattern = Pattern{plain("")}

// braces matches {...}, with the \ or $ that may stand before it.
var braces = lazy.Regexp(`[\\$]?\{[^{}\n]*\}`)

// Parse finds the known placeholders in s, and refuses near misses. Other braces, and ${...}, are plain text.
func (n Names) Parse(s string) (Pattern, error) {
	if s == "" {
		return emptyPattern, nil
	}
	if !strings.Contains(s, "{") {
		return Pattern{plain(s)}, nil
	}
	var pattern Pattern
	var literal strings.Builder
	done := 0
	for _, match := range braces().FindAllStringIndex(s, -1) {
		found := s[match[0]:match[1]]
		if found[0] == '$' {
			continue
		}
		unescaped, isEscaped := strings.CutPrefix(found, `\`)
		name, fallback, hasDefault := strings.Cut(unescaped[1:len(unescaped)-1], defaultMark)
		r, err := n.resolve(name)
		// A backslash is dropped only where the text would be filled in or refused without it.
		isUnknown := r.field == noField && err == nil
		needsEscape := n.hasItems && n.looksLikePlaceholder(name)
		dropsBackslash := isEscaped && needsEscape
		if isUnknown && !dropsBackslash {
			continue
		}
		literal.WriteString(s[done:match[0]])
		done = match[1]
		switch {
		case isEscaped:
			literal.WriteString(unescaped)
		case err != nil:
			return nil, err
		default:
			r.hasDefault, r.fallback = hasDefault, fallback
			pattern = append(pattern, piece{literal.String(), r})
			literal.Reset()
		}
	}
	return append(pattern, plain(literal.String()+s[done:])), nil
}

// resolve is find, and refuses a near miss too.
func (n Names) resolve(name string) (reference, error) {
	r, err := n.find(name)
	if r.field != noField || err != nil {
		return r, err
	}
	if nearest := n.nearest(name); nearest != "" {
		return r, fmt.Errorf(`{%s} is not a placeholder: did you mean %s? For the text itself, write \{%[1]s}`, name, nearest)
	}
	return r, nil
}

// Fill puts in one task's values.
func (p Pattern) Fill(values Values) string {
	if len(p) == 1 {
		return p[0].literal
	}
	var out strings.Builder
	for _, piece := range p {
		out.WriteString(piece.literal)
		out.WriteString(piece.value(values))
	}
	return out.String()
}

// isPartlyFilled reports whether a pattern has both placeholders and text of its own. One that is a lone placeholder is
// meant to be whatever its value is.
func (p Pattern) isPartlyFilled() bool {
	// The last piece has no placeholder.
	if len(p) == 2 {
		return p[0].literal+p[1].literal != ""
	}
	return len(p) > 2
}

// NeedsQuoting reports whether a shell could take one of a script's values for code. The built-ins are numbers.
func (p Pattern) NeedsQuoting() bool {
	return p.isPartlyFilled() && slices.ContainsFunc(p, func(piece piece) bool { return piece.field >= itemField })
}

// namesIn returns what stands in braces in s and could name a placeholder, as it is written.
func namesIn(s string) (names []string) {
	for _, found := range braces().FindAllString(s, -1) {
		name, _, _ := strings.Cut(found[1:len(found)-1], defaultMark)
		if found[0] == '{' && name == strings.TrimSpace(name) {
			names = append(names, name)
		}
	}
	return names
}

// Mentioned returns the canonical names in braces in s that could be columns. {} and its parts are among them
// as "". A name that ends in a part is there both with it and without.
func Mentioned(s string) (names []string) {
	add := func(name string) {
		if !slices.Contains(builtIns, name) {
			names = append(names, Canonical(strings.TrimPrefix(name, rowPrefix)))
		}
	}
	for _, written := range namesIn(s) {
		name, p := cutPart(written)
		add(name)
		if p != wholeValue && name != "" {
			add(written)
		}
	}
	return names
}

// FixJob writes a number in the place of each {job}.
func FixJob(s string, job int) string {
	return braces().ReplaceAllStringFunc(s, func(found string) string {
		if found == "{"+builtIns[jobField]+"}" {
			return strconv.Itoa(job)
		}
		return found
	})
}
