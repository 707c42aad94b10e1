package monitor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/attribute"
)

const filterParameter, fromParameter = "c", "from"

// filterForm is the box for a ClassAd expression.
type filterForm struct {
	Noun, Source, Example string
	// Error is a fault in the expression, and Note says why it matches nothing.
	Error, Note string
	Shortcuts   []choice
	// Kept are the address's other parameters.
	Kept map[string]string
}

type paging struct{ Rows, First, Previous, Next string }

// readFilter returns nil if there is none, or if it has a fault. Each state gets a shortcut.
func (p *page) readFilter(noun, example string, states ...string) *attribute.Filter {
	form := filterForm{Noun: noun, Source: strings.TrimSpace(p.Query(filterParameter)), Example: example, Kept: map[string]string{}}
	pairs := []string{"All", ""}
	for _, state := range states {
		pairs = append(pairs, capital(state), fmt.Sprintf("state == %q", state))
	}
	form.Shortcuts = p.choices(filterParameter, form.Source, pairs...)
	for name := range p.request.URL.Query() {
		if name != filterParameter && name != fromParameter {
			form.Kept[name] = p.Query(name)
		}
	}
	if p.Filter = form; form.Source == "" {
		return nil
	}
	filter, err := attribute.Parse(form.Source)
	if err != nil {
		p.Filter.Error = err.Error()
	}
	return filter
}

func listedAd[T any](item T) classad.Ad { return attribute.Listed(item) }

// matching returns no items for a filter with a fault, so that no button acts on more than was meant.
func matching[T any](p *page, filter *attribute.Filter, items []T, adOf func(T) classad.Ad) []T {
	if p.Filter.Error != "" {
		return nil
	}
	kept := slices.Clone(items)
	if filter == nil {
		return kept
	}
	kept = slices.DeleteFunc(kept, func(item T) bool { return !filter.Matches(adOf(item), p.Now) })
	if filter.TimedOut() {
		p.Filter.Error = attribute.ErrSlowPattern.Error()
		return nil
	}
	if len(kept) == 0 && len(items) > 0 {
		p.Filter.Note = attribute.Explain(filter, items, adOf, p.Filter.Noun, p.Now)
	}
	return kept
}

// rows returns the items that the page shows.
func rows[T any](p *page, items []T) []T {
	if len(items) <= feed.PageSize {
		return items
	}
	from := min(p.number(fromParameter), (len(items)-1)/feed.PageSize*feed.PageSize)
	to := min(from+feed.PageSize, len(items))
	p.Paging.Rows = fmt.Sprintf("%s to %s of %s", text.Number(from+1), text.Number(to), text.Number(len(items)))
	if from > 0 {
		p.Paging.Previous = p.With(fromParameter, fmt.Sprint(max(0, from-feed.PageSize)))
	}
	if to < len(items) {
		p.Paging.Next = p.With(fromParameter, fmt.Sprint(to))
	}
	return items[from:to]
}

func newestFirst[T any](p *page, filter *attribute.Filter, items []T) []T {
	items = matching(p, filter, items, listedAd[T])
	slices.Reverse(items)
	return rows(p, items)
}
