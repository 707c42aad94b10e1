package spec

import (
	"iter"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// mostListed bounds the processes of one array whose paths are compared.
const mostListed = 1_000_000

// A process is a task, or one member of a gang.
type process struct {
	slot       uint32
	role, rank int
}

// processesIn yields all processes of some of a group's tasks, with the values of their first attempts.
func processesIn(layout *Layout, number int, span ranges.Span) iter.Seq2[process, placeholder.Values] {
	task := layout.groups[number].Template
	roles := len(Templates(task))
	return func(yield func(process, placeholder.Values) bool) {
		for slot := span.Start; slot < span.End; slot++ {
			values := placeholder.Values{Index: layout.OwnIndex(slot), Attempt: 1, Row: layout.Row(slot)}
			for role := range roles {
				for rank := range Ranks(task, role) {
					values.Gang = gang.UnplacedValues(task.Gang, role, rank)
					if !yield(process{slot, role, rank}, values) {
						return
					}
				}
			}
		}
	}
}

// processesToCompare yields those of a group whose paths need comparing. Of an array, the first two tasks show whether
// its paths differ. It takes only those if the array is very large, or if fewAreEnough and a task is one process.
func processesToCompare(layout *Layout, number int, fewAreEnough bool) iter.Seq2[process, placeholder.Values] {
	group := layout.groups[number]
	members := 0
	for role := range Templates(group.Template) {
		members += Ranks(group.Template, role)
	}
	span := layout.Span(number)
	takeTwo := fewAreEnough && members == 1 || span.Len()*members > mostListed
	if group.Items == nil && takeTwo {
		span.End = min(span.End, span.Start+2)
	}
	return processesIn(layout, number, span)
}

// groupsWith returns the numbers of the groups whose task has some property.
func groupsWith(job *pb.JobSpec, has func(*pb.Template) bool) (numbers []int) {
	for number, group := range job.Groups {
		if has(group.Template) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
