package conn

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// Server makes calls to whichever server the workspace has at the time.
type Server struct {
	pbconnect.ReaderClient
	pbconnect.ControlClient
	pbconnect.InsightClient
	// Unlisted, if set before the first call, keeps this process off the list of clients.
	Unlisted bool
	// Own is set, likewise, if the server is this process's temporary one.
	Own bool
	// Absent makes calls fail at once, for a caller who knows that the server does not answer.
	Absent    atomic.Bool
	transport *http.Transport
}

// NewServer does not connect until the first call.
func NewServer(dir workspace.Dir) *Server {
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 4,
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := Dial(ctx, dir, "http/1.1")
			if err != nil {
				return nil, &NotSentError{err}
			}
			return conn, nil
		},
	}
	const url = "https://muster"
	s := &Server{transport: transport}
	s.ReaderClient = pbconnect.NewReaderClient(s, url)
	s.ControlClient = pbconnect.NewControlClient(s, url)
	s.InsightClient = pbconnect.NewInsightClient(s, url)
	return s
}

// Do implements connect.HTTPClient.
func (s *Server) Do(request *http.Request) (*http.Response, error) {
	if s.Absent.Load() {
		return nil, &NotSentError{errors.New("it does not answer")}
	}
	request.Header.Set(wire.ClientVersionHeader, strconv.Itoa(wire.ClientVersion))
	if !s.Unlisted {
		request.Header.Set(origin.Header, origin.Encode(origin.Own()))
	}
	return (&http.Client{Transport: s.transport}).Do(request)
}

// Dial opens a connection of its own.
func Dial(ctx context.Context, dir workspace.Dir, protocol string) (net.Conn, error) {
	server, err := dir.Server()
	if err != nil {
		return nil, err
	}
	credentials, err := disk.Retried(disk.Briefly, wire.ReadCredentials, dir.Key())
	if err != nil {
		return nil, err
	}
	return wire.Dial(ctx, server.Reachable(), credentials.TLS(protocol))
}

// Close closes idle connections.
func (s *Server) Close() { s.transport.CloseIdleConnections() }

// NewRequestID returns an id that makes a request safe to repeat.
func NewRequestID() string { return rand.Text() }
