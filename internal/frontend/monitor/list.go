package monitor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/attribute"
)

// The parameters of a list's address: its expression, and the position of its first row.
const (
	filterParameter = "c"
	fromParameter   = "from"
)

// filterForm is the box for a ClassAd expression.
type filterForm struct {
	Noun, Source, Example string
	// Error is a fault in the expression, and Note says why it matches nothing, or names an attribute that nothing has.
	Error, Note string
	Shortcuts   []choice
	// Kept are the address's other parameters.
	Kept map[string]string
}

// paging says which rows are shown, and has the addresses of the others. What does not apply is "".
type paging struct{ Rows, First, Previous, Next string }

func stateShortcut(state string) string { return fmt.Sprintf("state == %q", state) }

// readFilter fills in the page's form, with a shortcut for each state. It returns nil if there is no expression, or
// if that has a fault.
func (p *page) readFilter(noun, example string, states ...string) *attribute.Filter {
	source := strings.TrimSpace(p.query(filterParameter))
	shortcuts := []choice{{Label: "All"}}
	for _, state := range states {
		shortcuts = append(shortcuts, choice{Label: capital(state), value: stateShortcut(state)})
	}
	p.Filter = filterForm{
		Noun:      noun,
		Source:    source,
		Example:   example,
		Shortcuts: p.choices(filterParameter, source, shortcuts),
		Kept:      map[string]string{},
	}
	for name := range p.request.URL.Query() {
		if name != filterParameter && name != fromParameter {
			p.Filter.Kept[name] = p.query(name)
		}
	}
	if source == "" {
		return nil
	}
	filter, err := attribute.Parse(source)
	if err != nil {
		p.Filter.Error = err.Error()
	}
	return filter
}

func listedAd[T any](item T) classad.Ad { return attribute.Listed(item) }

// matching returns a copy of the items that match. It returns none for a filter with a fault, so that no button acts
// on more than was meant.
func matching[T any](p *page, filter *attribute.Filter, items []T, adOf func(T) classad.Ad) []T {
	if p.Filter.Error != "" {
		return nil
	}
	kept := slices.Clone(items)
	if filter == nil {
		return kept
	}
	names := filter.NameCheck()
	kept = slices.DeleteFunc(kept, func(item T) bool {
		ad := adOf(item)
		names.See(ad)
		return !filter.Matches(ad, p.Now)
	})
	p.Filter.Note = names.Fault(p.Filter.Noun)
	if filter.TimedOut() {
		p.Filter.Error = attribute.ErrSlowPattern.Error()
		return nil
	}
	if len(kept) == 0 && len(items) > 0 {
		p.Filter.Note = attribute.Explain(filter, items, adOf, p.Filter.Noun, p.Now)
	}
	return kept
}

// firstRow is the position that the address asks for, or 0.
func (p *page) firstRow() int {
	n, _ := strconv.ParseUint(p.query(fromParameter), 10, 31)
	return int(n)
}

// paginate returns the items that the page shows, and sets its Paging.
func paginate[T any](p *page, items []T) []T {
	from, to := p.rowsAmong(len(items))
	return items[from:to]
}

// rowsAmong says which of so many rows the page shows, and sets its Paging.
func (p *page) rowsAmong(total int) (from, to int) {
	if total <= feed.PageSize {
		return 0, total
	}
	lastPage := (total - 1) / feed.PageSize * feed.PageSize
	from = min(p.firstRow(), lastPage)
	to = min(from+feed.PageSize, total)
	p.Paging.Rows = fmt.Sprintf("%s to %s of %s", text.Number(from+1), text.Number(to), text.Number(total))
	if from > 0 {
		p.Paging.Previous = p.addressWith(fromParameter, fmt.Sprint(max(0, from-feed.PageSize)))
	}
	if to < total {
		p.Paging.Next = p.addressWith(fromParameter, fmt.Sprint(to))
	}
	return from, to
}

// newestFirst takes items that are oldest first, and returns those that the page shows.
func newestFirst[T any](p *page, filter *attribute.Filter, items []T) []T {
	items = matching(p, filter, items, listedAd[T])
	slices.Reverse(items)
	return paginate(p, items)
}
