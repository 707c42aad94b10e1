package placeholder

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// rowPrefix marks a name as a column's, as in {row.index}.
const rowPrefix = "row."

var builtIns = []string{"index", "job", "attempt"}

// Names are the placeholders that a group of tasks knows.
type Names struct {
	hasItems      bool
	columns, gang []string
}

// NewNames returns the built-ins, a gang's names and, for a group with items, {} and the columns.
func NewNames(hasItems bool, columns, gang []string) Names {
	names := Names{hasItems: hasItems}
	for _, column := range columns {
		names.columns = append(names.columns, Canonical(column))
	}
	for _, name := range gang {
		names.gang = append(names.gang, Canonical(name))
	}
	return names
}

// Canonical is the spelling by which columns are compared: "Sample ID", "sample-id" and "sample_id" are one name.
func Canonical(column string) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || r == '-' || r == '_' }
	return strings.Join(strings.FieldsFunc(strings.ToLower(column), isGap), "_")
}

// lookUp returns the field that a name stands for, or noField. It refuses a name that could be two.
func (n Names) lookUp(name string) (field, error) {
	if name == "" && n.hasItems {
		return itemField, nil
	}
	// Spaces inside the braces mean awk or a shell, as in { print }.
	if name == "" || name != strings.TrimSpace(name) {
		return noField, nil
	}
	own := n.ownField(name)
	column, err := n.columnField(name)
	explicit, isExplicit := strings.CutPrefix(name, rowPrefix)
	switch {
	case err != nil:
		return noField, err
	case column == noField && isExplicit:
		return n.columnField(explicit)
	case column == noField:
		return own, nil
	case own != noField && name == Canonical(name):
		return noField, fmt.Errorf("{%s} could be muster's own or the table's column: "+
			"write {%s%[1]s} for the column, or else rename that", name, rowPrefix)
	}
	return column, nil
}

// find is lookUp for a name that may end in a part. A column whose own name ends like that, such as "No.", comes first.
func (n Names) find(written string) (reference, error) {
	f, err := n.lookUp(written)
	name, p := cutPart(written)
	if f != noField || err != nil || p == wholeValue {
		return reference{field: f, isList: f != noField && strings.HasSuffix(written, ListMark)}, err
	}
	if column, isList := strings.CutSuffix(written, ListMark); isList && slices.Contains(n.columns, Canonical(column)) {
		return reference{field: noField}, fmt.Errorf("{%s} is a list, which only a task with --gather has", written)
	}
	f, err = n.lookUp(name)
	if !n.isCell(f) {
		return reference{field: noField}, err
	}
	// The item of a table may have quotes around its only cell.
	if f == itemField && len(n.columns) == 1 {
		f = firstColumnField
	}
	return reference{field: f, part: p}, nil
}

// ownField returns the field of a built-in or of one of a gang's names, or else noField.
func (n Names) ownField(name string) field {
	if i := slices.Index(builtIns, name); i >= 0 {
		return field(i)
	}
	if i := slices.Index(n.gang, Canonical(name)); i >= 0 {
		return firstColumnField + field(len(n.columns)+i)
	}
	return noField
}

func (n Names) columnField(name string) (field, error) {
	i := slices.Index(n.columns, Canonical(name))
	switch {
	case i < 0:
		return noField, nil
	case slices.Contains(n.columns[i+1:], n.columns[i]):
		return noField, fmt.Errorf("there are two columns named %q: rename one", name)
	}
	return firstColumnField + field(i), nil
}

// isCell reports whether a field's value comes from the user's items.
func (n Names) isCell(f field) bool {
	isItemOrColumn := f >= itemField && f < firstColumnField+field(len(n.columns))
	return n.hasItems && isItemOrColumn
}

var (
	// formatted matches a name with one of Python's formats.
	formatted = lazy.Regexp(`^([^:]+):[\d.<>^]*[dfgs]?$`)
	nameLike  = lazy.Regexp(`^\pL[\pL\pN_ -]+[\pL\pN]$`)
)

// nearest returns the placeholder that an unknown name nearly is, in braces, or "". It knows a typing slip, a format as
// in {index:03d}, and a column's first words or a longer name for it.
func (n Names) nearest(name string) string {
	if name == "item" && n.hasItems {
		return "{}"
	}
	if nearest := n.nearestName(name); nearest != "" {
		return "{" + nearest + "}"
	}
	return ""
}

func (n Names) nearestName(name string) string {
	listed := slices.Concat(n.columns, n.gang)
	known := slices.Concat(listed, builtIns)
	if match := formatted().FindStringSubmatch(name); match != nil && slices.Contains(known, Canonical(match[1])) {
		return Canonical(match[1])
	}
	if !nameLike().MatchString(name) {
		return ""
	}
	name = Canonical(name)
	if name == "idx" {
		return builtIns[indexField]
	}
	// It asks for the addresses of a role that the gang does not have.
	if len(n.gang) > 0 && strings.HasSuffix(name, "_hosts") {
		return cmp.Or(text.Nearest(name, known), n.gang[len(n.gang)-1])
	}
	for _, column := range listed {
		sharesFirstWords := strings.HasPrefix(column, name+"_") || strings.HasPrefix(name, column+"_")
		if len(column) > 2 && sharesFirstWords {
			return column
		}
	}
	return text.Nearest(name, known)
}

var (
	columnLike = lazy.Regexp(`^\pL(?:[\pL\pN_ -]*[\pL\pN_])?(?:\.[\pL\pN_]+)*$`)
	awkWords   = strings.Fields("print printf next nextfile exit getline delete return break continue")
)

// looksLikeColumn tells a name from the other things that people put in braces.
func looksLikeColumn(name string) bool {
	firstWord, _, _ := strings.Cut(name, " ")
	return columnLike().MatchString(name) && !slices.Contains(awkWords, firstWord)
}

// looksLikePlaceholder is for an unknown name. Prose ends in a dot too, as in \caption{Done.}, so there it takes a
// name that is nearly a column's.
func (n Names) looksLikePlaceholder(written string) bool {
	name, p := cutPart(written)
	if p == noExtension && !n.isNearlyColumn(Canonical(name)) {
		return false
	}
	return looksLikeColumn(name)
}

func (n Names) isNearlyColumn(name string) bool {
	startsWithName := func(column string) bool { return strings.HasPrefix(column, name+"_") }
	return text.Nearest(name, n.columns) != "" || slices.ContainsFunc(n.columns, startsWithName)
}
