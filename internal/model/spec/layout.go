// Package spec checks jobs and pools as users describe them, and says which tasks a job has and what each one runs.
//
// A job has groups. A group is one task, an array, or a task for each item, and all its tasks have one template. Check
// accepts a job, a Layout numbers its tasks, and a Recipe fills a template in for one attempt.
package spec

import (
	"fmt"
	"sort"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// Layout numbers the tasks of a valid job.
//
// A slot is a task's position in the job. Its own index, {index}, is its value in its array, its row, or else its
// slot. Users name a task by its own index in a job of one group, and by its slot in a graph, where own indices
// may repeat.
type Layout struct {
	groups  []*pb.Group
	cluster bool
	// starts has each group's first slot, and then the job's size.
	starts []uint32
	// arrayStarts has, for groups with an array, the first slot of each range.
	arrayStarts map[int][]uint32
	// columns has each group's.
	columns [][]shownColumn
}

// NewLayout lays out a job that Check has accepted.
func NewLayout(job *pb.JobSpec) *Layout {
	l := &Layout{
		groups:      job.Groups,
		cluster:     job.Cluster != nil,
		starts:      make([]uint32, 1, len(job.Groups)+1),
		arrayStarts: map[int][]uint32{},
	}
	for number, group := range job.Groups {
		slot := l.starts[number]
		l.starts = append(l.starts, slot+uint32(groupSize(group)))
		l.columns = append(l.columns, shownColumns(group.Items))
		for _, r := range group.Array {
			l.arrayStarts[number] = append(l.arrayStarts[number], slot)
			slot += uint32(rangeSize(r))
		}
	}
	return l
}

// groupSize counts a group's tasks. It stops just above MaxTasks, so that the sum cannot overflow.
func groupSize(group *pb.Group) int64 {
	if items := group.Items; items != nil {
		return int64(len(items.Rows))
	}
	var size int64
	for _, r := range group.Array {
		size = min(size+rangeSize(r), MaxTasks+1)
	}
	return max(size, 1)
}

// IsSingleTask reports whether the group is one task, rather than an array or items of any size.
func IsSingleTask(group *pb.Group) bool { return group.Items == nil && len(group.Array) == 0 }

// Size is the number of tasks in the job.
func (l *Layout) Size() uint32 { return l.starts[len(l.groups)] }

// Span is the slots of a group.
func (l *Layout) Span(group int) ranges.Span {
	return ranges.Span{Start: l.starts[group], End: l.starts[group+1]}
}

// Group is the number of the group that holds the slot.
func (l *Layout) Group(slot uint32) int { return containing(l.starts, slot) }

// containing returns the position of the last start that is not above the slot.
func containing(starts []uint32, slot uint32) int {
	return sort.Search(len(starts), func(i int) bool { return starts[i] > slot }) - 1
}

// OwnIndex is the task's {index}.
func (l *Layout) OwnIndex(slot uint32) int64 {
	number := l.Group(slot)
	group := l.groups[number]
	switch {
	case len(group.Array) > 0:
		starts := l.arrayStarts[number]
		i := containing(starts, slot)
		return group.Array[i].First + int64(slot-starts[i])*group.Array[i].Step
	case group.Items != nil:
		return int64(slot - l.starts[number])
	}
	return int64(slot)
}

// Index is the INDEX of JOB.INDEX.
func (l *Layout) Index(slot uint32) int64 {
	if len(l.groups) > 1 {
		return int64(slot)
	}
	return l.OwnIndex(slot)
}

// Name is the IndexedName of a task that has no key. Otherwise it is "align[liver]", or "liver" in an unnamed group.
func (l *Layout) Name(slot uint32) string {
	number := l.Group(slot)
	group := l.groups[number]
	if len(group.Key) == 0 {
		return l.IndexedName(slot)
	}
	key := keyName(group, int(slot-l.starts[number]))
	if group.Name == "" {
		return key
	}
	return fmt.Sprintf("%s[%s]", group.Name, key)
}

// IndexedName is "align" or "align[3]" for a task of a named group, else "".
func (l *Layout) IndexedName(slot uint32) string {
	group := l.groups[l.Group(slot)]
	if group.Name == "" || IsSingleTask(group) {
		return group.Name
	}
	return fmt.Sprintf("%s[%d]", group.Name, l.OwnIndex(slot))
}

// Row is the task's item and cells, or nil.
func (l *Layout) Row(slot uint32) [][]byte {
	number := l.Group(slot)
	return Row(l.groups[number].Items, int(slot-l.starts[number]))
}

// PackedRow is Row as pb.Items holds it. The task must have an item.
func (l *Layout) PackedRow(slot uint32) []byte {
	number := l.Group(slot)
	return l.groups[number].Items.Rows[slot-l.starts[number]]
}

// Find returns the tasks that an index, a group's name, name[index] or a task's Name stands for.
func (l *Layout) Find(reference string) (ranges.Span, bool) {
	if index, err := strconv.ParseInt(reference, 10, 64); err == nil {
		return search(ranges.Span{End: l.Size()}, index, l.Index)
	}
	name, subscript, subscripted := strings.Cut(reference, "[")
	for number, group := range l.groups {
		if group.Name != name || name == "" {
			continue
		}
		if !subscripted {
			return l.Span(number), true
		}
		if index, err := strconv.ParseInt(strings.TrimSuffix(subscript, "]"), 10, 64); err == nil {
			return l.FindIn(number, index)
		}
		return l.findKey(number, strings.TrimSuffix(subscript, "]"))
	}
	if len(l.groups) == 1 {
		return l.findKey(0, reference)
	}
	return ranges.Span{}, false
}

// FindIn returns the task of a group that has that own index.
func (l *Layout) FindIn(group int, index int64) (ranges.Span, bool) {
	return search(l.Span(group), index, l.OwnIndex)
}

// search finds the slot that has an index. Indices ascend within the span.
func search(within ranges.Span, index int64, indexOf func(uint32) int64) (ranges.Span, bool) {
	offset := sort.Search(within.Len(), func(i int) bool { return indexOf(within.Start+uint32(i)) >= index })
	slot := within.Start + uint32(offset)
	return ranges.One(slot), slot < within.End && indexOf(slot) == index
}
