package monitor

import (
	"net/http"
	"net/url"
	"time"

	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

// A page is what its template sees.
type page struct {
	feed.State
	Title string
	// Section is the entry of the navigation that it is under.
	Section string
	// CanAct is set if buttons would work.
	CanAct bool
	// Data is what the page's own function has returned.
	Data   any
	Filter filterForm
	Paging paging

	source   *feed.Feed
	request  *http.Request
	template string
	err      error
}

// query returns a parameter of the page's address.
func (p *page) query(name string) string { return p.request.URL.Query().Get(name) }

// addressWith is the page's address with one parameter changed, or dropped if the value is empty. A new filter starts
// from the first rows.
func (p *page) addressWith(name, value string) string {
	query := p.request.URL.Query()
	if value == "" {
		query.Del(name)
	} else {
		query.Set(name, value)
	}
	if name == filterParameter {
		query.Del(fromParameter)
	}
	return (&url.URL{Path: p.request.URL.Path, RawQuery: query.Encode()}).String()
}

// A choice is one of a row of links that set a parameter to a value.
type choice struct {
	Label, Link string
	Chosen      bool
	value       string
}

// choices takes those that have a label and a value, and returns them with their links.
func (p *page) choices(parameter, current string, offered []choice) (list []choice) {
	for _, c := range offered {
		c.Link = p.addressWith(parameter, c.value)
		c.Chosen = c.value == current
		list = append(list, c)
	}
	return list
}

// Took is the time between two instants, where the second may not have come.
func (p *page) Took(from, to *time.Time) string {
	switch {
	case from == nil:
		return "–"
	case to == nil:
		return formatDuration(p.Now.Sub(*from).Truncate(time.Second))
	}
	return formatDuration(to.Sub(*from))
}

// Until is the time left to an instant.
func (p *page) Until(t *time.Time) string { return formatDuration(t.Sub(p.Now).Truncate(time.Second)) }
