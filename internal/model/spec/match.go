package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// mostMatched bounds two steps that do not have the same items in the same order, as each of their tasks takes memory.
const mostMatched = 10_000_000

// A Match says which tasks of two steps are for the same item. Tasks are numbered from 0 within their step.
type Match struct {
	// IsOneToOne is set if each task goes with the one of the same number. The rest is then empty.
	IsOneToOne bool
	// Keys has each earlier task's. Those of one key go with the same Later tasks, and there are Sizes of them.
	Keys  []uint32
	Later []ranges.Set
	Sizes []uint32
	// Unmatched are the later tasks that go with none.
	Unmatched ranges.Set

	// describe says what a later task is matched by.
	describe func(task int) string
}

// MatchItems goes by the key or else the columns that both steps have, by the whole item if neither has columns, and
// else by {index}.
func MatchItems(later, earlier *pb.Group) (*Match, error) {
	if IsSingleTask(later) || IsSingleTask(earlier) {
		return nil, errors.New(`one of the two is a single task, which has no items: use "after"`)
	}
	if haveSameTasks(later, earlier) {
		return &Match{IsOneToOne: true}, nil
	}
	if max(groupSize(later), groupSize(earlier)) > mostMatched {
		return nil, fmt.Errorf("steps of over %s tasks must have the same items in the same order", text.Number(mostMatched))
	}
	laterKey, earlierKey, err := keysOf(later, earlier)
	if err != nil {
		return nil, err
	}
	m := &Match{describe: laterKey}
	numbers := map[string]uint32{}
	for task := range int(groupSize(earlier)) {
		key := earlierKey(task)
		number, isKnown := numbers[key]
		if !isKnown {
			number = uint32(len(m.Sizes))
			numbers[key] = number
			m.Sizes = append(m.Sizes, 0)
		}
		m.Keys = append(m.Keys, number)
		m.Sizes[number]++
	}
	m.Later = make([]ranges.Set, len(m.Sizes))
	for task := range int(groupSize(later)) {
		if number, isKnown := numbers[laterKey(task)]; isKnown {
			m.Later[number].Add(ranges.One(uint32(task)))
		} else {
			m.Unmatched.Add(ranges.One(uint32(task)))
		}
	}
	return m, nil
}

func haveSameTasks(a, b *pb.Group) bool {
	sameIndices := slices.EqualFunc(a.Array, b.Array, func(x, y *pb.IndexRange) bool { return proto.Equal(x, y) })
	return sameIndices && SameItems(a.Items, b.Items)
}

// keysOf returns what gives each task of the two steps its key, in words that an error can show.
func keysOf(later, earlier *pb.Group) (laterKey, earlierKey func(task int) string, _ error) {
	if later.Items == nil || earlier.Items == nil {
		return byIndex(later), byIndex(earlier), nil
	}
	shared := slices.DeleteFunc(slices.Clone(later.Items.Columns), func(column string) bool {
		return ColumnNamed(earlier.Items, column) < 0
	})
	if SameKey(later, earlier) {
		shared = later.Key
	}
	hasColumns := len(later.Items.Columns)+len(earlier.Items.Columns) > 0
	if hasColumns && len(shared) == 0 {
		return nil, nil, errors.New("the two have no column in common to match their items by")
	}
	return byColumns(later.Items, shared), byColumns(earlier.Items, shared), nil
}

func byIndex(group *pb.Group) func(int) string {
	layout := NewLayout(&pb.JobSpec{Groups: []*pb.Group{group}})
	return func(task int) string { return fmt.Sprint("index ", layout.OwnIndex(uint32(task))) }
}

// byColumns takes no columns for the whole item.
func byColumns(items *pb.Items, columns []string) func(int) string {
	positions := positionsOf(items, columns)
	return func(task int) string {
		row := Row(items, task)
		if len(columns) == 0 {
			return "item " + strconv.Quote(string(row[0]))
		}
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = column + " " + strconv.Quote(string(row[1+positions[i]]))
		}
		return strings.Join(cells, " and ")
	}
}

// CheckMatch refuses two steps if a later task would wait for nothing. A replay may have left out what has succeeded.
func CheckMatch(later, earlier *pb.Group, isReplay bool) error {
	m, err := MatchItems(later, earlier)
	if err != nil || isReplay || len(m.Unmatched) == 0 {
		return err
	}
	const mostCharacters = 300
	key := text.Shorten(m.describe(int(m.Unmatched[0].Start)), mostCharacters)
	return fmt.Errorf("no earlier task has %s", key)
}

// Joins reports whether two tasks go with each other.
func (m *Match) Joins(earlier, later uint32) bool {
	if m.IsOneToOne {
		return earlier == later
	}
	return m.Later[m.Keys[earlier]].Contains(later)
}

// After returns the later slots that go with some earlier ones. The two steps start at the given slots.
func (m *Match) After(slots ranges.Set, earlierStart, laterStart uint32) (later ranges.Set) {
	if m.IsOneToOne {
		return slots.Shifted(laterStart - earlierStart)
	}
	seen := map[uint32]bool{}
	var spans []ranges.Span
	for slot := range slots.All() {
		if key := m.Keys[slot-earlierStart]; !seen[key] {
			seen[key] = true
			spans = append(spans, m.Later[key]...)
		}
	}
	slices.SortFunc(spans, func(a, b ranges.Span) int { return cmp.Compare(a.Start, b.Start) })
	later.AddAll(spans)
	return later.Shifted(laterStart)
}

// Before is the reverse of After, for several sets at once, as it looks at all tasks of the earlier step.
func (m *Match) Before(sets []ranges.Set, earlierStart, laterStart uint32) []ranges.Set {
	earlier := make([]ranges.Set, len(sets))
	if m.IsOneToOne {
		for i, slots := range sets {
			earlier[i] = slots.Shifted(earlierStart - laterStart)
		}
		return earlier
	}
	var all ranges.Set
	wanted := make([]ranges.Set, len(sets))
	for i, slots := range sets {
		wanted[i] = slots.Shifted(-laterStart)
		all.AddAll(wanted[i])
	}
	setsOfKey := map[uint32][]int{}
	for key, later := range m.Later {
		if len(all.Common(later)) == 0 {
			continue
		}
		for i, tasks := range wanted {
			if len(tasks.Common(later)) > 0 {
				setsOfKey[uint32(key)] = append(setsOfKey[uint32(key)], i)
			}
		}
	}
	for task, key := range m.Keys {
		for _, i := range setsOfKey[key] {
			earlier[i].Add(ranges.One(earlierStart + uint32(task)))
		}
	}
	return earlier
}

// AddSums adds to each later task's number those of its earlier ones.
func (m *Match) AddSums(later []uint64, ofEarlier func(task uint32) uint64) {
	if m.IsOneToOne {
		for task := range later {
			later[task] += ofEarlier(uint32(task))
		}
		return
	}
	sums := make([]uint64, len(m.Later))
	for task, key := range m.Keys {
		sums[key] += ofEarlier(uint32(task))
	}
	for key, tasks := range m.Later {
		for task := range tasks.All() {
			later[task] += sums[key]
		}
	}
}
