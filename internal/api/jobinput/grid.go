package jobinput

import (
	"fmt"
	"iter"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/option"
)

// A gridReader takes a job file's grids from its text. A decoded table has lost the order of its keys, and how its
// numbers were spelled.
type gridReader struct {
	file  *jobFile
	entry int
	// axes has each entry's, as --grid takes them.
	axes map[int][]any
}

// respellGrids puts a list of the values of --grid in the place of each grid that is a table.
func (f *jobFile) respellGrids(top table, entries []table) error {
	hasGrid := func(keys table) bool { return keys[option.Grid] != nil }
	if !hasGrid(top) && !slices.ContainsFunc(entries, hasGrid) {
		return nil
	}
	r := &gridReader{file: f, entry: topLevel, axes: map[int][]any{}}
	var parser unstable.Parser
	parser.Reset(f.data)
	var heading []string
	for parser.NextExpression() {
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			if err := r.visit(slices.Concat(heading, keyOf(expression)), expression.Value()); err != nil {
				return err
			}
			continue
		}
		heading = keyOf(expression)
		if expression.Kind == unstable.ArrayTable && slices.Equal(heading, []string{taskKey}) {
			r.entry++
		}
	}
	for entry, axes := range r.axes {
		if entry == topLevel {
			top[option.Grid] = axes
		} else {
			entries[entry][option.Grid] = axes
		}
	}
	return nil
}

func nodes(list unstable.Iterator) iter.Seq[*unstable.Node] {
	return func(yield func(*unstable.Node) bool) {
		for list.Next() {
			if !yield(list.Node()) {
				return
			}
		}
	}
}

func keyOf(expression *unstable.Node) (path []string) {
	for part := range nodes(expression.Key()) {
		path = append(path, string(part.Data))
	}
	return path
}

// visit looks for axes in the value at a path.
func (r *gridReader) visit(path []string, value *unstable.Node) error {
	entry, within := topLevel, path
	if path[0] == taskKey {
		entry, within = r.entry, path[1:]
	}
	switch {
	case len(within) > 1 && within[0] == option.Grid:
		axis, isAxis := spellAxis(within[1], value)
		if !isAxis || len(within) > 2 {
			const fault = `grid: %s takes a list of numbers or strings, or one string such as "1-5"`
			return r.file.errorAt(entry, option.Grid, fmt.Errorf(fault, within[1]))
		}
		r.axes[entry] = append(r.axes[entry], axis)
	case value.Kind == unstable.InlineTable:
		for pair := range nodes(value.Children()) {
			if err := r.visit(slices.Concat(path, keyOf(pair)), pair.Value()); err != nil {
				return err
			}
		}
	case value.Kind == unstable.Array && len(within) == 0:
		// As in task = [{...}, {...}].
		for task := range nodes(value.Children()) {
			r.entry++
			if err := r.visit(path, task); err != nil {
				return err
			}
		}
	}
	return nil
}

// spellAxis takes a string as the flag does, and each element of a list as one value.
func spellAxis(name string, value *unstable.Node) (axis string, isAxis bool) {
	if value.Kind == unstable.String {
		return name + "=" + string(value.Data), true
	}
	elements := []*unstable.Node{value}
	if value.Kind == unstable.Array {
		elements = slices.Collect(nodes(value.Children()))
	}
	var values []string
	for _, element := range elements {
		if element.Kind == unstable.Array || element.Kind == unstable.InlineTable {
			return "", false
		}
		values = append(values, string(element.Data))
	}
	return each.FormatAxis(name, values), true
}

// ownAxes lists those that entries have in grids of their own.
func ownAxes(entries []table) (axes []each.Axis) {
	for _, entry := range entries {
		if grid, hasOwn := entry[option.Grid]; hasOwn {
			d := option.NewDraft()
			// A fault is reported when the whole entry is applied.
			_ = applyKey(d, option.Grid, grid, true)
			axes = append(axes, d.Grid...)
		}
	}
	return axes
}
