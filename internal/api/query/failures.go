package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

const (
	// errorTailBytes is how much of a failed task's standard error is compared, and how much an example has.
	errorTailBytes = 2 << 10
	// comparedBlocks is how far from the end of its output a task's error is looked for.
	comparedBlocks = 32
	// mostGroups bounds those that have one error. Each way of ending may have a mixed one too.
	mostGroups   = 8
	examplesEach = 3
)

// groupByError splits each of the core's failures by what its examples have written, and leaves a few of those.
func groupByError(log *output.Reader, ways []*pb.Failure) (groups []*pb.Failure) {
	var mixed []*pb.Failure
	for i, way := range ways {
		room := mostGroups - len(groups) - (len(ways) - i - 1)
		alike, rest := split(log, way, room)
		groups = append(groups, alike...)
		if rest != nil {
			mixed = append(mixed, rest)
		}
	}
	slices.SortStableFunc(groups, func(a, b *pb.Failure) int { return cmp.Compare(b.Count, a.Count) })
	groups = append(groups, mixed...)
	for _, group := range groups {
		group.Examples = group.Examples[:min(len(group.Examples), examplesEach)]
		addErrorTails(log, group)
	}
	return groups
}

// split returns at most so many groups of one error, the largest first, and a group of the other tasks or nil.
func split(log *output.Reader, way *pb.Failure, most int) (alike []*pb.Failure, rest *pb.Failure) {
	if way.Count == 1 {
		return []*pb.Failure{way}, nil
	}
	compared := way.Examples
	var others []*pb.FailedTask
	if int64(len(compared)) < way.Count {
		// One stands for all that are not compared.
		compared, others = compared[:len(compared)-1], slices.Clone(compared[len(compared)-1:])
	}
	uncompared := way.Count - int64(len(compared))
	sets := withSameError(log, compared)
	if len(sets) == 1 {
		way.Uncompared = uncompared
		return []*pb.Failure{way}, nil
	}
	slices.SortStableFunc(sets, func(a, b []*pb.FailedTask) int { return cmp.Compare(len(b), len(a)) })
	left := way.Count
	for i, set := range sets {
		if i >= most {
			others = append(others, set...)
			continue
		}
		group := &pb.Failure{Reason: way.Reason, Count: int64(len(set)), Indices: indicesOf(set, false), Examples: set}
		if !hasOwnError(set[0]) {
			group.Reason = set[0].Task.Reason
		}
		alike = append(alike, group)
		left -= group.Count
	}
	if left == 0 {
		return alike, nil
	}
	slices.SortFunc(others, func(a, b *pb.FailedTask) int { return cmp.Compare(a.Task.Slot, b.Task.Slot) })
	return alike, &pb.Failure{
		Reason: way.Reason, Count: left, Indices: indicesOf(others, left > int64(len(others))), Examples: others,
		IsMixed: true, Uncompared: uncompared,
	}
}

func withSameError(log *output.Reader, examples []*pb.FailedTask) (sets [][]*pb.FailedTask) {
	positions := map[string]int{}
	for _, example := range examples {
		message := example.Task.Reason
		if hasOwnError(example) {
			last := lastAttempt(example)
			// Output that cannot be read shows as such in the examples.
			tail, _ := log.NearErrorTail(last.Output, last.Member, errorTailBytes, comparedBlocks)
			message = strings.Join(errorLines(tail), "\n")
		}
		// A task's value may also be a word of the error itself, so the error is known both with and without those.
		plain := withoutNumbers(message)
		general := withoutOwnValues(plain, example.Task)
		i, isKnown := positions[plain]
		if !isKnown {
			i, isKnown = positions[general]
		}
		if !isKnown {
			i = len(sets)
			sets = append(sets, nil)
		}
		positions[plain], positions[general] = i, i
		sets[i] = append(sets[i], example)
	}
	return sets
}

func lastAttempt(example *pb.FailedTask) *pb.Attempt {
	return example.Task.Attempts[len(example.Task.Attempts)-1]
}

// hasOwnError is false where muster has ended the task or found the fault, so that the reason says all.
func hasOwnError(example *pb.FailedTask) bool {
	outcome := lastAttempt(example).Outcome
	return outcome == pb.Outcome_OUTCOME_EXITED || outcome == pb.Outcome_OUTCOME_SIGNALED
}

func indicesOf(examples []*pb.FailedTask, hasMore bool) string {
	indices := core.IndexList{HasMore: hasMore}
	for _, example := range examples {
		indices.Add(example.Task.Index)
	}
	return indices.String()
}

func addErrorTails(log *output.Reader, group *pb.Failure) {
	for _, example := range group.Examples {
		last := lastAttempt(example)
		tail, err := log.ErrorTail(last.Output, last.Member, errorTailBytes)
		if err != nil {
			tail = []byte("(" + err.Error() + ")")
		}
		example.StderrTail = tail
	}
	if first := group.Examples[0]; hasOwnError(first) && !group.IsMixed {
		group.Error = mainError(first.StderrTail)
	}
}
