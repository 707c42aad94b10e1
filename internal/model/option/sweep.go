package option

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Grid and Commands name the options that become an entry's items.
const Grid, Commands = "grid", "commands"

func (d *Draft) axisNamed(name string) int {
	return slices.IndexFunc(d.Grid, func(axis each.Axis) bool {
		return placeholder.Canonical(axis.Name) == placeholder.Canonical(name)
	})
}

func addAxis(d *Draft, s string) error {
	axis, err := each.ParseAxis(s)
	if err != nil {
		return err
	}
	if d.axisNamed(axis.Name) >= 0 {
		return fmt.Errorf("%s is given twice: put all its values in one list", axis.Name)
	}
	d.Grid = append(slices.Clip(d.Grid), axis)
	return nil
}

// InheritGrid puts defaults before the draft's own axes. One of the same name takes a default's place, and one that
// only single entries have is left to those.
func (d *Draft) InheritGrid(defaults, ofEntries []each.Axis) {
	own := d.Grid
	d.Grid = defaults
	d.ReplaceAxes(own)
	entries := &Draft{Grid: ofEntries}
	for _, axis := range own {
		if !d.IsAxis(axis.Name) && !entries.IsAxis(axis.Name) {
			d.Grid = append(d.Grid, axis)
		}
	}
}

// ReplaceAxes takes those of the axes whose names the grid has.
func (d *Draft) ReplaceAxes(axes []each.Axis) {
	d.Grid = slices.Clone(d.Grid)
	for _, axis := range axes {
		if i := d.axisNamed(axis.Name); i >= 0 {
			d.Grid[i] = axis
		}
	}
}

// IsAxis reports whether the grid has a column.
func (d *Draft) IsAxis(name string) bool { return d.axisNamed(name) >= 0 }

// Cross multiplies the entry's items, once they have been read, by its grid.
func (d *Draft) Cross() error {
	if len(d.Grid) == 0 {
		return nil
	}
	crossed, err := each.Cross(d.Entry.Items, d.Grid)
	if err != nil {
		return fmt.Errorf("grid: %w", err)
	}
	d.Entry.Items = crossed
	return nil
}

// finishSweep refuses two ways to make an entry's tasks that do not go together.
func (d *Draft) finishSweep() error {
	hasArray := len(d.Entry.Array) > 0
	if len(d.Grid) > 0 && hasArray {
		return errors.New(`"array" and "grid" cannot be combined: make the indices a column of the grid, such as run=1-10`)
	}
	if d.Commands == "" {
		return nil
	}
	if hasArray || d.Each != "" || d.Entry.Items != nil || len(d.Grid) > 0 {
		return errors.New(`"commands" makes a task of each command, so it cannot be combined with "array", "each" or "grid"`)
	}
	d.Task.Command = text.Bytes([]string{each.RunItem})
	d.Task.Shell = true
	return nil
}
