// Package monitor serves the web pages of `muster monitor`, with its metrics and its downloads.
//
// A page is a function that gathers data from the feed, and a template in pages/; addPages lists them. The browser
// first gets a page in its frame. Then static/live.js opens a WebSocket, over which the page comes again whenever it
// has changed, and merges that into what is shown. Charts travel as JSON in data attributes, and static/draw.js draws
// them.
package monitor

import (
	"embed"
	"errors"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/compat/parl"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

//go:embed static
var static embed.FS

// Options set up a monitor.
type Options struct {
	Token    string
	ReadOnly bool
}

type monitor struct {
	Options
	feed *feed.Feed
	// pages routes a page's address to what renders it.
	pages *http.ServeMux
}

// New returns the handler of all routes.
func New(f *feed.Feed, options Options) http.Handler {
	m := &monitor{Options: options, feed: f, pages: http.NewServeMux()}
	m.addPages()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", m.servePage)
	routes.HandleFunc("GET /live", m.serveLive)
	routes.HandleFunc("GET /jobs/{target}/download", m.serveDownload)
	routes.HandleFunc("POST /actions", m.serveAction)
	routes.HandleFunc("POST /actions/preview-off", m.serveOffPreview)
	routes.Handle("GET /static/", http.FileServerFS(static))
	routes.Handle("GET /metrics", metricsHandler(f))
	parl.AddRoutes(routes, f)
	protected := Guard(m.Token, http.NewCrossOriginProtection().Handler(routes))
	return withSecurityHeaders(protected)
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, conn.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, conn.ErrNoServer):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// probeServer keeps a call of the feed's Client from waiting for a server that is down.
func (m *monitor) probeServer() { _, _ = m.feed.State() }
