package monitor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// itemsParameter is the position of the table's first row.
	itemsParameter = "items"
	itemRows       = 20
)

// itemTable says how far each item, such as a sample, has come through the steps.
type itemTable struct {
	// Noun is what names the rows.
	Noun         string
	Steps        []string
	Rows         []itemRow
	Size, Failed uint32
	Paging       paging
}

type itemRow struct {
	Name  string
	Cells []itemCell
	// Failure is the first task of the row that has failed, or nil.
	Failure *view.Task
}

type itemCell struct {
	State view.State
	view.Counts
	// InState is how many of its tasks are in its State.
	InState int64
	// Task is where a click leads. It is nil if the item has no task in the step.
	Task *view.Task
}

// items returns nil unless some steps follow each other item by item.
func (m *monitor) items(p *page, target string, graph *pb.StepGraph) (*itemTable, error) {
	var tasks int64
	isLinked := false
	for _, s := range graph.Steps {
		tasks += view.CountsOf(s.Tasks).Tasks
		for _, dependency := range s.After {
			isLinked = isLinked || dependency.Kind == pb.DependencyKind_DEPENDENCY_KIND_AFTER_EACH
		}
	}
	if !isLinked {
		return nil, nil
	}
	from, _ := strconv.ParseUint(p.query(itemsParameter), 10, 31)
	answer, err := m.feed.ItemTable(&pb.ItemTableRequest{Target: target, From: uint32(from), Limit: itemRows}, tasks)
	if len(answer.GetSteps()) == 0 {
		return nil, err
	}
	table := &itemTable{
		Noun: cmp.Or(strings.Join(answer.Key, "/"), "Item"), Size: answer.Size, Failed: answer.Failed,
		Steps: view.All(answer.Steps, columnTitle), Rows: view.All(answer.Rows, itemRowOf),
	}
	table.Paging = p.itemPaging(int(from), len(table.Rows), int(table.Size))
	return secret.MaskFields(table), nil
}

func columnTitle(s *pb.Step) string {
	if s.IsOtherJob || s.Name == "" {
		return jobTitle(view.Job{ID: int(s.Job), Name: s.Name})
	}
	return s.Name
}

func itemRowOf(answer *pb.ItemRow) itemRow {
	row := itemRow{Name: string(answer.Name)}
	for _, c := range answer.Cells {
		n := view.CountsOf(c.Tasks)
		cell := itemCell{State: view.StateOf(c.State), Counts: n}
		cell.InState = map[view.State]int64{
			view.Waiting: n.Waiting, view.Running: n.Running, view.Succeeded: n.Succeeded, view.Failed: n.Failed,
			view.Cancelled: n.Cancelled,
		}[cell.State]
		if c.Task != nil {
			cell.Task = new(view.TaskOf(c.Task))
		}
		if cell.State == view.Failed && row.Failure == nil {
			row.Failure = cell.Task
		}
		// What a failure has stopped has nothing of its own to show.
		if cell.State == view.Cancelled && row.Failure != nil {
			cell.Task = row.Failure
		}
		row.Cells = append(row.Cells, cell)
	}
	return row
}

func (p *page) itemPaging(from, shown, total int) (links paging) {
	if shown == total {
		return links
	}
	to := from + shown
	links.Rows = fmt.Sprintf("%s to %s of %s", text.Number(min(from+1, to)), text.Number(to), text.Number(total))
	if from > 0 {
		links.Previous = p.addressWith(itemsParameter, fmt.Sprint(max(0, min(from, total)-itemRows)))
	}
	if to < total {
		links.Next = p.addressWith(itemsParameter, fmt.Sprint(to))
	}
	return links
}
