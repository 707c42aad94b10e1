package spec

import (
	"iter"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// Previews write what the tasks of a checked job would run, as lines for a shell.
type Previews struct {
	*Layout
	// recipes are those of the group that was asked for last.
	recipes []*CommandTemplate
	group   *pb.Group
}

// NewPreviews is quickest when it is asked in the order of the slots.
func NewPreviews(job *pb.JobSpec) *Previews { return &Previews{Layout: NewLayout(job)} }

// Of returns a line for each of a task's processes.
func (p *Previews) Of(slot uint32) (lines []string, _ error) {
	number := p.Group(slot)
	if group := p.groups[number]; group != p.group {
		p.group = group
		p.recipes, _ = CommandTemplates(group.Template, group.Items)
	}
	for process, values := range processesIn(p.Layout, number, ranges.One(slot)) {
		line, err := p.recipes[process.role].Preview(values)
		if err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// Preview yields the lines of all tasks. It ends at the first error.
func Preview(job *pb.JobSpec) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		previews := NewPreviews(job)
		for slot := range previews.Size() {
			lines, err := previews.Of(slot)
			if err != nil {
				yield("", err)
				return
			}
			for _, line := range lines {
				if !yield(line, nil) {
					return
				}
			}
		}
	}
}
