package server

import (
	"crypto/tls"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A protocolHandler takes over a connection whose TLS handshake has chosen one of muster's own protocols.
type protocolHandler = func(*http.Server, *tls.Conn, http.Handler)

// newHTTPServer serves everything on the one port. The TLS handshake says which protocol a connection speaks.
func (s *Server) newHTTPServer() *http.Server {
	return &http.Server{
		TLSConfig: s.credentials.TLS(wire.AgentProtocol, wire.StageProtocol, wire.ChannelProtocol, "http/1.1"),
		TLSNextProto: map[string]protocolHandler{
			wire.AgentProtocol:   s.handleProtocol(s.serveAgent),
			wire.StageProtocol:   s.handleProtocol(s.serveStaging),
			wire.ChannelProtocol: s.handleProtocol(s.serveChannel),
		},
		Handler:           s.newAPIHandler(),
		ConnContext:       withConnection,
		ConnState:         s.noteConnState,
		ReadHeaderTimeout: helloTimeout,
		// Agents try all addresses at once and drop the losers, so failed handshakes are normal.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
}

// handleProtocol calls serve with the pilot whose key the peer has, or with 0 for the owner's.
func (s *Server) handleProtocol(serve func(conn *tls.Conn, pilot uint32)) protocolHandler {
	return func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		defer s.endOnPanic()
		s.listener.release(conn)
		state := conn.ConnectionState()
		pilot, isOwner := s.credentials.Peer(&state)
		if isOwner || pilot != 0 {
			serve(conn, pilot)
		}
	}
}

func (s *Server) noteConnState(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateActive:
		s.listener.release(conn)
	case http.StateClosed:
		s.listener.release(conn)
		s.callers.remove(conn)
	}
}

func (s *Server) newAPIHandler() http.Handler {
	services := api{Service: &query.Service{Source: s, OutputDir: s.Workspace.Output()}, server: s}
	options := connect.WithHandlerOptions(
		connect.WithReadMaxBytes(wire.MaxMessage),
		connect.WithCompressMinBytes(math.MaxInt),
	)
	routes := http.NewServeMux()
	routes.Handle(pbconnect.NewReaderHandler(services, options))
	routes.Handle(pbconnect.NewControlHandler(services, options))
	routes.Handle(pbconnect.NewInsightHandler(services, options))

	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if _, isOwner := s.credentials.Peer(request.TLS); !isOwner {
			http.Error(response, "a pilot's key serves only its agents", http.StatusForbidden)
			return
		}
		if isTooNew(request) {
			http.NotFound(response, request)
			return
		}
		hasReturned := false
		defer func() {
			// An empty answer would be read as a success.
			if !hasReturned {
				panic(http.ErrAbortHandler)
			}
		}()
		defer s.endOnPanic()
		s.callers.add(request)
		routes.ServeHTTP(response, request)
		hasReturned = true
	})
}

// isTooNew reports whether a later client asks for a change. Such a client may only read, and stop this server to
// replace it.
func isTooNew(request *http.Request) bool {
	version, _ := strconv.Atoi(request.Header.Get(wire.ClientVersionHeader))
	path := request.URL.Path
	isChange := strings.HasPrefix(path, "/"+pbconnect.ControlName+"/") && path != pbconnect.ControlShutdownProcedure
	return version > wire.ClientVersion && isChange
}
