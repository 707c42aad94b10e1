// Package placeholder finds {index}, {} and {column} in users' text, and fills them in.
package placeholder

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/lazy"
	"github.com/muster-hpc/muster/internal/text"
)

// A field is a position in a task's values: the built-ins, then the item, then the columns, then a gang's.
type field int

const (
	indexField field = iota
	jobField
	attemptField
	itemField
	noField field = -1
)

var builtIns = []string{"index", "job", "attempt"}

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
	return v.Gang[int(f-itemField)-max(1, len(v.Row))]
}

// Names are the placeholders that a group of tasks knows.
type Names struct {
	hasItems bool
	// columns end with a gang's names.
	columns []string
	inGang  bool
}

// NewNames returns the built-ins, a gang's names and, for a group with items, {} and the columns.
func NewNames(hasItems bool, columns, gang []string) (Names, error) {
	names := Names{hasItems: hasItems, inGang: len(gang) > 0}
	var ofGang []string
	for _, name := range gang {
		ofGang = append(ofGang, Canonical(name))
	}
	for _, column := range columns {
		name := Canonical(column)
		if slices.Contains(builtIns, name) || slices.Contains(ofGang, name) {
			return names, fmt.Errorf("the column %q collides with the built-in {%s}: rename the column", column, name)
		}
		if slices.Contains(names.columns, name) {
			return names, fmt.Errorf("there are two columns named %q: rename one", column)
		}
		names.columns = append(names.columns, name)
	}
	names.columns = append(names.columns, ofGang...)
	return names, nil
}

// Canonical is the spelling by which columns are compared: "Sample ID", "sample-id" and "sample_id" are one name.
func Canonical(column string) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || r == '-' || r == '_' }
	return strings.Join(strings.FieldsFunc(strings.ToLower(column), isGap), "_")
}

var (
	braces    = lazy.Regexp(`[\\$]?\{[^{}\n]*\}`)
	formatted = lazy.Regexp(`^([^:]+):[\d.<>^]*[dfgs]?$`)
	nameLike  = lazy.Regexp(`^\pL[\pL\pN_ -]+[\pL\pN]$`)
)

// lookUp returns the field that name stands for, or else the known name that it nearly is.
func (n Names) lookUp(name string) (f field, nearly string) {
	if i := slices.Index(builtIns, name); i >= 0 {
		return field(i), ""
	}
	if name == "" && n.hasItems {
		return itemField, ""
	}
	// Spaces inside the braces mean awk or a shell, as in { print }.
	if name == "" || name != strings.TrimSpace(name) {
		return noField, ""
	}
	if i := slices.Index(n.columns, Canonical(name)); i >= 0 {
		return itemField + 1 + field(i), ""
	}
	if name == "item" && n.hasItems {
		return noField, "{}"
	}
	if nearest := n.nearest(name); nearest != "" {
		return noField, "{" + nearest + "}"
	}
	return noField, ""
}

// nearest knows a typing slip, a format as in {index:03d}, and a column's first words or a longer name for it.
func (n Names) nearest(name string) string {
	known := slices.Concat(n.columns, builtIns)
	if match := formatted().FindStringSubmatch(name); match != nil && slices.Contains(known, Canonical(match[1])) {
		return Canonical(match[1])
	}
	if !nameLike().MatchString(name) {
		return ""
	}
	if name = Canonical(name); name == "idx" {
		return builtIns[indexField]
	}
	// The addresses of a role that the gang does not have.
	if n.inGang && strings.HasSuffix(name, "_hosts") {
		return cmp.Or(text.Nearest(name, known), n.columns[len(n.columns)-1])
	}
	for _, column := range n.columns {
		if len(column) > 2 && (strings.HasPrefix(column, name+"_") || strings.HasPrefix(name, column+"_")) {
			return column
		}
	}
	return text.Nearest(name, known)
}

// Pattern is text with placeholders.
type Pattern []piece

// A piece is literal text, followed by a field's value.
type piece struct {
	literal string
	field   field
}

// Parse finds the known placeholders in s, and refuses near misses. Other braces, and ${...}, are plain text.
func (n Names) Parse(s string) (Pattern, error) {
	var pattern Pattern
	var literal strings.Builder
	done := 0
	for _, match := range braces().FindAllStringIndex(s, -1) {
		found := s[match[0]:match[1]]
		if found[0] == '$' {
			continue
		}
		unescaped, escaped := strings.CutPrefix(found, `\`)
		f, nearly := n.lookUp(unescaped[1 : len(unescaped)-1])
		if f == noField && nearly == "" {
			continue
		}
		literal.WriteString(s[done:match[0]])
		done = match[1]
		switch {
		case escaped:
			literal.WriteString(unescaped)
		case f == noField:
			return nil, fmt.Errorf(`%s is not a placeholder: did you mean %s? For the text itself, write \%s`, found, nearly, found)
		default:
			pattern = append(pattern, piece{literal.String(), f})
			literal.Reset()
		}
	}
	return append(pattern, piece{literal.String() + s[done:], noField}), nil
}

// Fill puts in one task's values.
func (p Pattern) Fill(values Values) string {
	if len(p) == 1 {
		return p[0].literal
	}
	var out strings.Builder
	for _, piece := range p {
		out.WriteString(piece.literal)
		out.WriteString(values.of(piece.field))
	}
	return out.String()
}

// Mentioned returns the canonical names in braces in s that could be columns. {} is among them as "".
func Mentioned(s string) []string {
	var names []string
	for _, found := range braces().FindAllString(s, -1) {
		name := found[1 : len(found)-1]
		if found[0] == '{' && name == strings.TrimSpace(name) && !slices.Contains(builtIns, name) {
			names = append(names, Canonical(name))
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
