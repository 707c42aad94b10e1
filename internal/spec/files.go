package spec

import (
	"strings"

	"github.com/muster-hpc/muster/internal/gang"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/placeholder"
)

// A fileWriter is one process, and its way to a file.
type fileWriter struct {
	slot       uint32
	role, rank int
	redirect   *pb.Redirect
}

type fileWriters map[string]fileWriter

// MarkSharedFiles makes processes append to a --stdout or --stderr file that several of them write, so that none
// erases another's output. A file that one has to itself starts empty at each attempt.
func MarkSharedFiles(job *pb.JobSpec) {
	layout, writers := NewLayout(job), fileWriters{}
	for number, group := range job.Groups {
		task, span := group.Template, layout.Span(number)
		// Arrays and roles may be too long to list, and their first two tell whether the paths differ.
		if group.Items == nil {
			span.End = min(span.End, span.Start+2)
		}
		var recipes []*Recipe
		for role, template := range Templates(task) {
			if template.Stdout == nil && template.Stderr == nil {
				continue
			}
			if recipes == nil {
				recipes, _ = Recipes(task, group.Items)
			}
			for rank := range min(Ranks(task, role), 2) {
				values := placeholder.Values{Gang: gang.UnplacedValues(task.Gang, role, rank)}
				for slot := span.Start; slot < span.End; slot++ {
					values.Index, values.Row = layout.OwnIndex(slot), layout.Row(slot)
					folder := recipes[role].cwd.Fill(values)
					writers.add(folder, recipes[role].stdout.Fill(values), fileWriter{slot, role, rank, template.Stdout})
					writers.add(folder, recipes[role].stderr.Fill(values), fileWriter{slot, role, rank, template.Stderr})
				}
			}
		}
	}
}

func (w fileWriters) add(folder, path string, writer fileWriter) {
	if writer.redirect == nil {
		return
	}
	if !strings.HasPrefix(path, "/") {
		path = folder + "/" + path
	}
	if other, taken := w[path]; taken && (other.slot != writer.slot || other.role != writer.role || other.rank != writer.rank) {
		other.redirect.Append, writer.redirect.Append = true, true
	}
	w[path] = writer
}
