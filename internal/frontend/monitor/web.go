// Package monitor is the monitor. It renders pages on the server, and pushes each open one anew when it has changed.
package monitor

import (
	"embed"
	"net/http"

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
	routes.Handle("GET /static/", http.FileServerFS(static))
	routes.Handle("GET /metrics", metricsHandler(f))
	parl.AddRoutes(routes, f)
	return withPolicy(Guard(m.Token, http.NewCrossOriginProtection().Handler(routes)))
}
