package jobinput

import (
	"errors"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// An itemSource is the file that an entry's items have come from, with the line of each.
type itemSource struct {
	file  string
	lines []int
	// tasks is a multiple of the lines, if there is a grid.
	tasks int
}

// locate gives a fault in one item the place where that stands. It returns nil for any other.
func (s itemSource) locate(err error) error {
	fault, inRow := errors.AsType[*spec.RowError](err)
	if !inRow || s.lines == nil {
		return nil
	}
	return &text.LineError{File: s.file, Line: s.lines[fault.Row/(s.tasks/len(s.lines))], Err: fault.Err}
}

// readItems is for a draft that is finished.
func (in *Input) readItems(d *option.Draft) (itemSource, error) {
	read := in.readTable
	if d.Commands != "" {
		read = in.readCommands
	}
	source, err := read(d)
	if err != nil {
		return source, err
	}
	if err := d.Cross(); err != nil {
		return source, err
	}
	source.tasks = len(d.Entry.Items.GetRows())
	isGathered, err := d.Gather()
	if isGathered {
		// A gathered item stands on several lines.
		source.lines = nil
	}
	return source, err
}

func (in *Input) readTable(d *option.Draft) (itemSource, error) {
	source := itemSource{file: displayName(d.Each)}
	if d.Each == "" {
		return source, nil
	}
	if in.ReadItems != nil {
		return source, in.ReadItems(d.Each, d.Entry)
	}
	data, err := in.read(d.Each)
	if err != nil {
		return source, err
	}
	mentioned := slices.DeleteFunc(append(spec.MentionedColumns(d.Entry.Template), d.Entry.Key...), d.IsAxis)
	items, err := each.Read(source.file, data, d.EachFormat, mentioned)
	if err != nil {
		return source, err
	}
	source.lines = items.Lines
	d.Entry.Items = items.Items
	return source, nil
}

func (in *Input) readCommands(d *option.Draft) (itemSource, error) {
	items, err := in.commands(d)
	if err != nil {
		return itemSource{}, err
	}
	d.Entry.Items = items.Items
	return itemSource{file: displayName(d.Commands), lines: items.Lines}, nil
}

func (in *Input) commands(d *option.Draft) (each.Items, error) {
	ofGang := gang.Placeholders(d.Entry.Template.Gang)
	if in.ReadItems != nil {
		listed := &pb.Group{}
		if err := in.ReadItems(d.Commands, listed); err != nil {
			return each.Items{}, err
		}
		var commands []string
		for number := range listed.Items.GetRows() {
			commands = append(commands, string(spec.Row(listed.Items, number)[0]))
		}
		return each.Commands(commands, ofGang)
	}
	data, err := in.read(d.Commands)
	if err != nil {
		return each.Items{}, err
	}
	return each.ReadCommands(displayName(d.Commands), data, ofGang)
}

// itemsKey is the key of a job file to which a fault in an entry's items is put down.
func itemsKey(d *option.Draft) string {
	switch {
	case d.Commands != "":
		return option.Commands
	case d.Each == "" && len(d.Grid) > 0:
		return option.Grid
	}
	return "each"
}
