package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A table of items has at most so many steps, and a page of it so many rows.
const (
	mostItemSteps = 12
	mostItemRows  = 100
)

// An itemStep is a group, with the link over which it was reached from an earlier one in its list.
type itemStep struct {
	*group
	link *itemLink
	from int
}

// ItemTable follows items through the steps that after-each ties to the target's, also in other jobs. Its rows are the
// tasks of the step that has the fewest, such as samples where another step has lanes.
func (c *Core) ItemTable(t Target, request *pb.ItemTableRequest) *pb.ItemTable {
	table := &pb.ItemTable{}
	isLinked := func(g *group) bool { return len(g.links)+len(g.inLinks) > 0 && len(t.chosen.Within(g.span)) > 0 }
	start := slices.IndexFunc(t.job.groups, isLinked)
	if start < 0 {
		return table
	}
	linked := t.job.groups[start].linkedSteps(func(g *group) bool { return g.job == t.job || g.job.replacedBy == 0 })
	if len(linked) == 1 {
		return table
	}
	fewest := slices.MinFunc(linked, func(a, b itemStep) int { return cmp.Compare(a.span.Len(), b.span.Len()) })
	steps := fewest.linkedSteps(func(g *group) bool {
		return slices.ContainsFunc(linked, func(s itemStep) bool { return s.group == g })
	})

	failedRows := rowsWithFailures(steps)
	otherRows := ranges.Set{fewest.span}
	otherRows.RemoveAll(failedRows)
	table.Size, table.Failed, table.Key = uint32(fewest.span.Len()), uint32(failedRows.Len()), fewest.spec.Key
	rows := pageOf(int(request.From), int(min(request.Limit, mostItemRows)), failedRows, otherRows)

	// cells has, for each step, the tasks of each row.
	cells := make([][]ranges.Set, len(steps))
	for _, slot := range rows {
		cells[0] = append(cells[0], ranges.Set{ranges.One(slot)})
		table.Rows = append(table.Rows, &pb.ItemRow{Name: fewest.job.itemName(slot)})
	}
	for i := 1; i < len(steps); i++ {
		cells[i] = steps[i].link.across(steps[steps[i].from].group, cells[steps[i].from])
	}
	for _, i := range earliestFirst(steps) {
		g := steps[i].group
		step := &pb.Step{Job: g.job.id, Name: cmp.Or(g.spec.Name, g.job.spec.Name), IsOtherJob: g.job != t.job}
		table.Steps = append(table.Steps, step)
		for row, slots := range cells[i] {
			table.Rows[row].Cells = append(table.Rows[row].Cells, c.itemCell(g.job, slots))
		}
	}
	return table
}

// linkedSteps lists the group, and then those that links lead to in either direction, the nearest first.
func (g *group) linkedSteps(isWanted func(*group) bool) []itemStep {
	steps := []itemStep{{group: g}}
	for i := 0; i < len(steps); i++ {
		for _, l := range slices.Concat(steps[i].inLinks, steps[i].links) {
			other := l.earlier
			if other == steps[i].group {
				other = l.later
			}
			isListed := slices.ContainsFunc(steps, func(s itemStep) bool { return s.group == other })
			if !isListed && len(steps) < mostItemSteps && isWanted(other) {
				steps = append(steps, itemStep{other, l, i})
			}
		}
	}
	return steps
}

// across takes sets of tasks of one of the link's groups, and returns for each the tasks that go with it in the other.
func (l *itemLink) across(from *group, sets []ranges.Set) (others []ranges.Set) {
	if from == l.later {
		return l.match.Before(sets, l.earlier.span.Start, l.later.span.Start)
	}
	for _, slots := range sets {
		others = append(others, l.after(slots))
	}
	return others
}

// rowsWithFailures returns the tasks of the first step whose items have failed in any.
func rowsWithFailures(steps []itemStep) ranges.Set {
	failures := make([]ranges.Set, len(steps))
	for i, step := range slices.Backward(steps) {
		failures[i].AddAll(step.job.slotsIn(phaseFailed, ranges.Set{step.span}))
		if i > 0 && len(failures[i]) > 0 {
			failures[step.from].AddAll(step.link.across(step.group, failures[i:i+1])[0])
		}
	}
	return failures[0]
}

// pageOf goes through some sets in turn. It passes over so many slots, and returns the next.
func pageOf(skipped, limit int, sets ...ranges.Set) (page []uint32) {
	for _, span := range slices.Concat(sets...) {
		passed := min(skipped, span.Len())
		skipped -= passed
		for slot := span.Start + uint32(passed); slot < span.End && len(page) < limit; slot++ {
			page = append(page, slot)
		}
	}
	return page
}

// earliestFirst returns the steps' positions, each after those that it comes after.
func earliestFirst(steps []itemStep) (order []int) {
	var add func(g *group)
	add = func(g *group) {
		i := slices.IndexFunc(steps, func(s itemStep) bool { return s.group == g })
		if i < 0 || slices.Contains(order, i) {
			return
		}
		for _, l := range g.inLinks {
			add(l.earlier)
		}
		order = append(order, i)
	}
	asWritten := slices.SortedFunc(slices.Values(steps), func(a, b itemStep) int {
		return taskKey{a.job.id, a.span.Start}.compare(taskKey{b.job.id, b.span.Start})
	})
	for _, step := range asWritten {
		add(step.group)
	}
	return order
}

func (j *job) itemName(slot uint32) []byte {
	if key := j.layout.Key(slot); key != "" {
		return []byte(key)
	}
	if item, _ := j.layout.ShownItem(slot); item != nil {
		return item
	}
	return fmt.Append(nil, j.layout.OwnIndex(slot))
}

// itemCell counts as failed as soon as one of its tasks has, as the item goes no further.
func (c *Core) itemCell(j *job, slots ranges.Set) *pb.ItemCell {
	var tasks counts
	var first [len(tasks)]uint32
	for slot := range slots.All() {
		state := j.stateOf(slot)
		if tasks[state] == 0 {
			first[state] = slot
		}
		tasks[state]++
	}
	cell := &pb.ItemCell{Tasks: tasks.view()}
	if len(slots) == 0 {
		return cell
	}
	cell.State = tasks.state()
	if tasks[failed] > 0 {
		cell.State = failed
	}
	cell.Task = c.task(j, first[cell.State])
	return cell
}
