package monitor

import (
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

//go:embed pages
var pageFiles embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFunctions).ParseFS(pageFiles, "pages/*.html"))
})

// A section is an entry of the navigation.
type section struct{ Name, Address string }

var sections = []section{
	{"Overview", "/"},
	{"Jobs", "/jobs"},
	{"Workers", "/workers"},
	{"Pools", "/pools"},
	{"Clusters", "/clusters"},
	{"Clients", "/clients"},
}

// pageKey finds the page that is being rendered, in the context of the request that m.pages routes.
type pageKey struct{}

// addPages lists the pages. Each has a function that returns its template's Data.
func (m *monitor) addPages() {
	add := func(pattern, section, template string, gather func(*page) (any, error)) {
		m.pages.HandleFunc(pattern, func(_ http.ResponseWriter, request *http.Request) {
			p := request.Context().Value(pageKey{}).(*page)
			p.request = request
			p.Title = section
			p.Section = section
			p.template = template
			p.Data, p.err = gather(p)
		})
	}
	add("/{$}", "Overview", "overview", m.overview)
	add("/jobs", "Jobs", "jobs", m.jobs)
	add("/jobs/{target}", "Jobs", "job", m.jobOrTask)
	add("/jobs/{target}/logs", "Jobs", "logs", m.logs)
	add("/workers", "Workers", "workers", m.workers)
	add("/workers/{number}", "Workers", "worker", m.worker)
	add("/pools", "Pools", "pools", m.pools)
	add("/clusters", "Clusters", "clusters", m.clusters)
	add("/clients", "Clients", "clients", m.clients)
}

var errNoPage = errors.New("there is no such page")

// discard takes what the pages' router itself answers, which is a redirect or that it has no such page.
type discard struct{}

func (discard) Header() http.Header            { return http.Header{} }
func (discard) WriteHeader(int)                {}
func (discard) Write(data []byte) (int, error) { return len(data), nil }

// gather returns a page with its Data, or with err set.
func (m *monitor) gather(ctx context.Context, address *url.URL) *page {
	p := &page{source: m.feed, request: &http.Request{Method: http.MethodGet, URL: address}}
	p.State, p.err = m.feed.State()
	if p.err != nil {
		return p
	}
	p.CanAct = p.Running && !m.ReadOnly
	// This stays unless the router finds a page.
	p.err = errNoPage
	m.pages.ServeHTTP(discard{}, p.request.WithContext(context.WithValue(ctx, pageKey{}, p)))
	return p
}

// rendered is a page's changing part.
type rendered struct {
	Title   string
	HTML    template.HTML
	Section string
	status  int
}

// render does the work once a beat, however many have the page open.
func (m *monitor) render(address *url.URL) (rendered, error) {
	query := address.Query()
	query.Del("token")
	address = &url.URL{Path: address.Path, RawQuery: query.Encode()}
	return feed.Cached(m.feed, "page "+address.String(), func(ctx context.Context) (rendered, error) {
		return m.gatherWatching(ctx, address).render()
	})
}

func (p *page) render() (rendered, error) {
	status := http.StatusOK
	if p.err != nil {
		status = p.showProblem()
	}
	var out strings.Builder
	for _, name := range []string{"banner", p.template} {
		if err := templates().ExecuteTemplate(&out, name, p); err != nil {
			return rendered{}, err
		}
	}
	return rendered{Title: p.Title, HTML: template.HTML(out.String()), Section: p.Section, status: status}, nil
}

// showProblem turns the page into one about its error, and returns the HTTP status.
func (p *page) showProblem() (status int) {
	p.template = "problem"
	p.Data = p.err.Error()
	if errors.Is(p.err, errNoPage) || errors.Is(p.err, conn.ErrInvalid) {
		p.Title = "Not found"
		return http.StatusNotFound
	}
	p.Title = "Something is wrong"
	return http.StatusInternalServerError
}

// frame is what the template of that name sees.
type frame struct {
	Page      rendered
	Sections  []section
	Workspace string
	ReadOnly  bool
}

func (m *monitor) servePage(response http.ResponseWriter, request *http.Request) {
	content, err := m.render(request.URL)
	if err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
		return
	}
	response.Header().Set("Content-Type", "text/html; charset=utf-8")
	response.WriteHeader(content.status)
	whole := frame{Page: content, Sections: sections, Workspace: string(m.feed.Client.Dir), ReadOnly: m.ReadOnly}
	_ = templates().ExecuteTemplate(response, "frame", whole)
}
