package spec

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// maxStepped bounds a range with a step, whose tasks are found one by one.
const maxStepped = 1_000_000

// ErrNoTask is for a reference that is no range, and names no task.
var ErrNoTask = errors.New("there is no such task")

// FindRanges returns the tasks that RANGES or NAME[RANGES] stands for, where ranges are as for ParseArray. A range
// may have indices that the job lacks, but must hold a task.
func (l *Layout) FindRanges(reference string) (ranges.Set, error) {
	within, indexOf := ranges.Span{End: l.Size()}, l.Index
	list := reference
	if name, subscript, isSubscripted := strings.Cut(reference, "["); isSubscripted {
		group := slices.IndexFunc(l.groups, func(g *pb.Group) bool { return g.Name == name })
		if group < 0 || !strings.HasSuffix(subscript, "]") {
			return nil, ErrNoTask
		}
		within, indexOf = l.Span(group), l.OwnIndex
		list = strings.TrimSuffix(subscript, "]")
	}
	isRanges := strings.ContainsAny(list, "-,") && list[0] >= '0' && list[0] <= '9'
	if !isRanges {
		return nil, ErrNoTask
	}
	var slots ranges.Set
	for part := range strings.SplitSeq(list, ",") {
		indices, err := parseRange(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		found, err := slotsIn(indices, within, indexOf)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("no task has the index %s", strings.TrimSpace(part))
		}
		slots.AddAll(found)
	}
	return slots, nil
}

// SlotsOf returns the tasks that have one of some indices.
func (l *Layout) SlotsOf(array []*pb.IndexRange) (slots ranges.Set, _ error) {
	for _, indices := range array {
		found, err := slotsIn(indices, ranges.Span{End: l.Size()}, l.Index)
		if err != nil {
			return nil, err
		}
		slots.AddAll(found)
	}
	return slots, nil
}

// slotsIn takes a span in which indices ascend.
func slotsIn(indices *pb.IndexRange, within ranges.Span, indexOf func(uint32) int64) (slots ranges.Set, _ error) {
	firstFrom := func(index int64) uint32 {
		offset := sort.Search(within.Len(), func(i int) bool { return indexOf(within.Start+uint32(i)) >= index })
		return within.Start + uint32(offset)
	}
	span := ranges.Span{Start: firstFrom(indices.First), End: firstFrom(indices.Last + 1)}
	if indices.Step <= 1 {
		slots.Add(span)
		return slots, nil
	}
	if span.Len() > maxStepped {
		return nil, fmt.Errorf("a range with a step may reach over at most %s tasks", text.Number(maxStepped))
	}
	for slot := span.Start; slot < span.End; slot++ {
		if (indexOf(slot)-indices.First)%indices.Step == 0 {
			slots.Add(ranges.One(slot))
		}
	}
	return slots, nil
}
