package clustertask

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"time"
)

// serveSocket offers the pages that a head has on a Unix socket to those who show the cluster's certificate.
// It goes on until the process ends.
func (p *process) serveSocket(socket string) error {
	// The folder's own path may be too long for a socket.
	folder, err := os.Open(filepath.Dir(socket))
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		shortPath := fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(socket))
		return new(net.Dialer).DialContext(ctx, "unix", shortPath)
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(p.location.Address, p.location.SparePort), p.pages.TLS)
	if err != nil {
		return err
	}
	// Strangers, and a head that is still starting, would fill its log.
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "head"
		},
		Transport: &http.Transport{DialContext: dial},
		ErrorLog:  quiet,
	}
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: 30 * time.Second, ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }()
	return nil
}
