package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// keyOf is a row's cells in its group's key, with a slash between them. It is "" if the group has no key.
func keyOf(group *pb.Group, row int) string {
	if len(group.Key) == 0 {
		return ""
	}
	all := Row(group.Items, row)[1:]
	var cells []string
	for _, column := range group.Key {
		cells = append(cells, string(all[slices.Index(group.Items.Columns, column)]))
	}
	return strings.Join(cells, "/")
}

// SameKey reports whether two groups have a key, and of the same columns.
func SameKey(a, b *pb.Group) bool {
	isSame := func(x, y string) bool { return placeholder.Canonical(x) == placeholder.Canonical(y) }
	return len(a.Key) > 0 && slices.EqualFunc(a.Key, b.Key, isSame)
}

// Key is a task's cells in the columns of --key, or "".
func (l *Layout) Key(slot uint32) string {
	number := l.Group(slot)
	return keyOf(l.groups[number], int(slot-l.starts[number]))
}

// keyName is how users name a task by its key. One that would read as indices has its column in front.
func keyName(group *pb.Group, row int) string {
	key := text.Valid(keyOf(group, row))
	if strings.Trim(key, "0123456789,:%- ") == "" {
		return keyPrefix(group) + key
	}
	return key
}

func keyPrefix(group *pb.Group) string {
	return placeholder.Canonical(strings.Join(group.Key, "/")) + "="
}

// findKey returns the task of a group that has that keyName. Any key may have its column in front.
func (l *Layout) findKey(number int, name string) (ranges.Span, bool) {
	group, span := l.groups[number], l.Span(number)
	find := func(isNamed func(row int) bool) (ranges.Span, bool) {
		for row := 0; row < span.Len() && len(group.Key) > 0; row++ {
			if isNamed(row) {
				return ranges.One(span.Start + uint32(row)), true
			}
		}
		return ranges.Span{}, false
	}
	if found, isFound := find(func(row int) bool { return keyName(group, row) == name }); isFound {
		return found, true
	}
	key, hasPrefix := strings.CutPrefix(name, keyPrefix(group))
	return find(func(row int) bool { return hasPrefix && keyOf(group, row) == key })
}

// checkKey follows checkTasks.
func checkKey(group *pb.Group) error {
	if len(group.Key) == 0 {
		return nil
	}
	columns := group.Items.GetColumns()
	for _, column := range group.Key {
		switch {
		case len(columns) == 0:
			return errors.New("--key names a column, so it needs a table from --each or --grid")
		case !slices.Contains(columns, column):
			return fmt.Errorf("--key %s is not one of the columns (%s)", column, text.Shorten(strings.Join(columns, ", "), 200))
		case secret.IsName(column):
			return fmt.Errorf("--key %s would show a secret in every listing: choose another column", column)
		}
	}
	seen := map[string]bool{}
	for row := range int(groupSize(group)) {
		key := keyOf(group, row)
		if strings.Trim(key, " /") == "" {
			return &RowError{row, fmt.Errorf("its key, %s, is empty", strings.Join(group.Key, " and "))}
		}
		if seen[key] {
			return &RowError{row, fmt.Errorf("an earlier row has the same key, %q: "+
				"correct one, or add a second --key that tells them apart", text.Shorten(key, 60))}
		}
		seen[key] = true
	}
	return nil
}
