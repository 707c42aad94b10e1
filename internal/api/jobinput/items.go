package jobinput

import (
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// An itemSource is the file that an entry's items have come from, with the line of each.
type itemSource struct {
	file  string
	lines []int
}

// locate gives a fault in one item the place where that stands. It returns nil for any other.
func (s itemSource) locate(err error) error {
	fault, inRow := errors.AsType[*spec.RowError](err)
	if !inRow || s.lines == nil {
		return nil
	}
	return &text.LineError{File: s.file, Line: s.lines[fault.Row], Err: fault.Err}
}

// readItems is for a draft that is finished.
func (in *Input) readItems(d *option.Draft) (itemSource, error) {
	source, err := in.readTable(d)
	if err != nil {
		return source, err
	}
	isGathered, err := d.Gather(mentionedColumns(d.Entry.Template))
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
	items, err := each.Read(source.file, data, d.EachFormat, mentionedColumns(d.Entry.Template))
	if err != nil {
		return source, err
	}
	source.lines = items.Lines
	d.Entry.Items, err = items.Encode()
	return source, err
}

// mentionedColumns lists the names in braces that could be columns.
func mentionedColumns(task *pb.Template) (names []string) {
	words := [][]byte{task.Cwd, task.Stdout.GetPath(), task.Stderr.GetPath()}
	for _, process := range append(spec.Templates(task), task) {
		words = slices.Concat(words, process.Command, process.Env)
	}
	for _, transfer := range slices.Concat(task.StageIn, task.StageOut) {
		words = append(words, transfer.Source, transfer.Target)
	}
	all := strings.Join(text.Strings(words), "\n")
	return slices.DeleteFunc(placeholder.Mentioned(all), func(name string) bool {
		isGangsOwn := task.Gang != nil && gang.IsPlaceholder(name)
		return isGangsOwn && !strings.Contains(all, "{row."+name)
	})
}
