package monitor

import (
	"context"
	"embed"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

//go:embed pages
var pageFiles embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(pageFiles, "pages/*.html"))
})

// A page is what its template sees.
type page struct {
	feed.State
	// Section is the entry of the navigation that it is under.
	Title, Section string
	// CanAct is set if buttons would work.
	CanAct bool
	// Data is what the page's own function has returned.
	Data   any
	Filter filterForm
	Paging paging

	request  *http.Request
	template string
	err      error
}

// rendered is a page's changing part.
type rendered struct {
	Title   string
	HTML    template.HTML
	Section string
	status  int
}

type pageKey struct{}

func (m *monitor) addPages() {
	for _, route := range []struct {
		pattern, section, template string
		fill                       func(*page) (any, error)
	}{
		{"/{$}", "Overview", "overview", m.overview},
		{"/workers", "Workers", "workers", m.workers}, {"/workers/{number}", "Workers", "worker", m.worker},
		{"/clients", "Clients", "clients", m.clients},
		{"/jobs", "Jobs", "jobs", m.jobs}, {"/jobs/{target}", "Jobs", "job", m.jobOrTask}, {"/jobs/{target}/logs", "Jobs", "logs", m.logs},
		{"/pools", "Pools", "pools", m.pools}, {"/clusters", "Clusters", "clusters", m.clusters},
		{"/", "", "", func(*page) (any, error) { return nil, errNoPage }},
	} {
		m.pages.HandleFunc(route.pattern, func(_ http.ResponseWriter, request *http.Request) {
			p := request.Context().Value(pageKey{}).(*page)
			p.request, p.Title, p.Section, p.template = request, route.section, route.section, route.template
			p.Data, p.err = route.fill(p)
		})
	}
}

var errNoPage = errors.New("there is no such page")

// discard takes the redirects of the pages' router.
type discard struct{ http.ResponseWriter }

func (discard) Header() http.Header            { return http.Header{} }
func (discard) WriteHeader(int)                {}
func (discard) Write(data []byte) (int, error) { return len(data), nil }

// render does the work once a beat, however many have the page open.
func (m *monitor) render(address *url.URL) (rendered, error) {
	query := address.Query()
	query.Del("token")
	address = &url.URL{Path: address.Path, RawQuery: query.Encode()}
	return feed.Shared(m.feed, "page "+address.String(), func(ctx context.Context) (rendered, time.Duration, error) {
		p := &page{request: &http.Request{Method: http.MethodGet, URL: address}}
		if p.State, p.err = m.feed.State(); p.err == nil {
			p.CanAct, p.err = p.Running && !m.ReadOnly, errNoPage
			m.pages.ServeHTTP(discard{}, p.request.WithContext(context.WithValue(ctx, pageKey{}, p)))
		}
		status := http.StatusOK
		if p.err != nil {
			p.Title, p.template, p.Data, status = "Something is wrong", "problem", p.err.Error(), http.StatusInternalServerError
		}
		if errors.Is(p.err, errNoPage) || errors.Is(p.err, conn.ErrInvalid) {
			p.Title, status = "Not found", http.StatusNotFound
		}
		var out strings.Builder
		err := errors.Join(templates().ExecuteTemplate(&out, "banner", p), templates().ExecuteTemplate(&out, p.template, p))
		return rendered{p.Title, template.HTML(out.String()), p.Section, status}, 0, err
	})
}

func (m *monitor) servePage(response http.ResponseWriter, request *http.Request) {
	content, err := m.render(request.URL)
	if err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
		return
	}
	response.Header().Set("Content-Type", "text/html; charset=utf-8")
	response.WriteHeader(content.status)
	_ = templates().ExecuteTemplate(response, "frame", map[string]any{"Page": content, "Workspace": string(m.feed.Client.Dir), "ReadOnly": m.ReadOnly})
}

// Query is a parameter of the page's address.
func (p *page) Query(name string) string { return p.request.URL.Query().Get(name) }

func (p *page) number(name string) int {
	n, _ := strconv.ParseUint(p.Query(name), 10, 31)
	return int(n)
}

// With is the page's address with one parameter changed, or dropped if it is empty. A new filter starts from the first rows.
func (p *page) With(name string, value string) string {
	query := maps.Clone(p.request.URL.Query())
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	if name == filterParameter {
		query.Del(fromParameter)
	}
	return (&url.URL{Path: p.request.URL.Path, RawQuery: query.Encode()}).String()
}

// A choice is one of a row of links that set a parameter.
type choice struct {
	Label, Link string
	Chosen      bool
}

// choices takes labels and values in turn.
func (p *page) choices(name, current string, pairs ...string) (list []choice) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, choice{pairs[i], p.With(name, pairs[i+1]), pairs[i+1] == current})
	}
	return list
}
