package spec

import (
	"iter"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Preview yields what each process of a checked job would run, as a line for a shell. It ends at the first error.
func Preview(job *pb.JobSpec) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		layout := NewLayout(job)
		for number, group := range job.Groups {
			recipes, _ := CommandTemplates(group.Template, group.Items)
			for p, values := range processesIn(layout, number, layout.Span(number)) {
				line, err := recipes[p.role].Preview(values)
				if !yield(line, err) || err != nil {
					return
				}
			}
		}
	}
}
