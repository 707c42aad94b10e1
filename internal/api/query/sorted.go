package query

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"weak"

	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// keptOrders is how many are kept, at four bytes a task, as a page asks for the same one again and again.
const keptOrders = 4

type sortKey struct {
	layout       weak.Pointer[spec.Layout]
	span         ranges.Span
	column       string
	isDescending bool
}

type order struct {
	sortKey
	slots []uint32
}

// orders has the newest last.
type orders struct {
	mutex sync.Mutex
	kept  []order
}

// listSorted sorts while the core moves on, as cells never change.
func (s *Service) listSorted(ctx context.Context, request *pb.ListTasksRequest) (list *pb.TaskList, _ error) {
	var found core.Target
	var hasColumn bool
	err := s.readTarget(ctx, request.Target, func(_ *core.Core, target core.Target) {
		found, hasColumn = target, slices.Contains(target.Columns(), request.SortBy)
	})
	if err != nil {
		return nil, err
	}
	if !hasColumn {
		return nil, Refusal(fmt.Errorf("the tasks have no column %q to sort by", request.SortBy))
	}
	slots := s.orders.of(found, request)
	err = s.readTarget(ctx, found.String(), func(c *core.Core, target core.Target) {
		list = c.TasksInOrder(target, request, slots)
	})
	return list, err
}

func (o *orders) of(target core.Target, request *pb.ListTasksRequest) []uint32 {
	key := sortKey{weak.Make(target.Layout()), target.Span(), request.SortBy, request.Descending}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if i := slices.IndexFunc(o.kept, func(kept order) bool { return kept.sortKey == key }); i >= 0 {
		return o.kept[i].slots
	}
	slots := sortSlots(target.Layout(), key)
	o.kept = append(slices.Clone(o.kept[max(0, len(o.kept)+1-keptOrders):]), order{key, slots})
	return slots
}

// These are the kinds of cells, in their order whichever way the rest goes.
const (
	numberCell = iota
	textCell
	emptyCell
)

type sortedCell struct {
	number float64
	text   []byte
	slot   uint32
	kind   uint8
}

func sortSlots(layout *spec.Layout, key sortKey) []uint32 {
	cells := make([]sortedCell, 0, key.span.Len())
	for slot := key.span.Start; slot < key.span.End; slot++ {
		cells = append(cells, sortedCellOf(layout.ShownCell(slot, key.column), slot))
	}
	direction := 1
	if key.isDescending {
		direction = -1
	}
	slices.SortFunc(cells, func(a, b sortedCell) int {
		byValue := cmp.Compare(a.number, b.number)
		if a.kind == textCell {
			byValue = bytes.Compare(a.text, b.text)
		}
		return cmp.Or(cmp.Compare(a.kind, b.kind), direction*byValue, cmp.Compare(a.slot, b.slot))
	})
	slots := make([]uint32, len(cells))
	for i, cell := range cells {
		slots[i] = cell.slot
	}
	return slots
}

func sortedCellOf(cell []byte, slot uint32) sortedCell {
	if len(cell) == 0 {
		return sortedCell{slot: slot, kind: emptyCell}
	}
	// The expression is asked only about what is not plainly a whole number, as it is slow.
	if whole, err := strconv.Atoi(string(cell)); err == nil {
		return sortedCell{number: float64(whole), slot: slot, kind: numberCell}
	}
	if value, err := strconv.ParseFloat(string(cell), 64); err == nil && taskfilter.IsNumber(string(cell)) {
		return sortedCell{number: value, slot: slot, kind: numberCell}
	}
	return sortedCell{text: cell, slot: slot, kind: textCell}
}
