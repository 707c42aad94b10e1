package spec

import (
	"iter"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Preview yields what each process of a checked job would run, as a line for a shell. It ends at the first error.
func Preview(job *pb.JobSpec) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		layout := NewLayout(job)
		for number, group := range job.Groups {
			recipes, _ := Recipes(group.Template, group.Items)
			for slot := layout.Span(number).Start; slot < layout.Span(number).End; slot++ {
				values := placeholder.Values{Index: layout.OwnIndex(slot), Attempt: 1, Row: layout.Row(slot)}
				for role, recipe := range recipes {
					for rank := range Ranks(group.Template, role) {
						values.Gang = gang.UnplacedValues(group.Template.Gang, role, rank)
						line, err := recipe.Preview(values)
						if !yield(line, err) || err != nil {
							return
						}
					}
				}
			}
		}
	}
}
