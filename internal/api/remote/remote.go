// Package remote connects to a workspace's server as its owner.
package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/model/pb"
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

// NotSentError means that no server could be reached, so the call certainly had no effect.
type NotSentError struct{ Err error }

func (e *NotSentError) Error() string { return e.Err.Error() }
func (e *NotSentError) Unwrap() error { return e.Err }

// StalledError means that the server cannot write its workspace. The call had no effect, and may be repeated.
type StalledError struct{ error }

// New does not connect until the first call.
func New(dir workspace.Dir) *Server {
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
	s.ReaderClient, s.ControlClient = pbconnect.NewReaderClient(s, url), pbconnect.NewControlClient(s, url)
	s.InsightClient = pbconnect.NewInsightClient(s, url)
	return s
}

// Do implements connect.HTTPClient.
func (s *Server) Do(request *http.Request) (*http.Response, error) {
	if s.Absent.Load() {
		return nil, &NotSentError{errors.New("it does not answer")}
	}
	if request.Header.Set(wire.ClientVersionHeader, strconv.Itoa(wire.ClientVersion)); !s.Unlisted {
		request.Header.Set(origin.Header, origin.Encode(origin.Own()))
	}
	return (&http.Client{Transport: s.transport}).Do(request)
}

// Stored answers from a workspace's files.
type Stored interface {
	pbconnect.ReaderClient
	pbconnect.InsightClient
}

// Internals are the parts of a client.Client.
type Internals struct {
	// SamePool compares two client.PoolSpec, with their defaults filled in.
	SamePool func(a, b any) (bool, error)
	Server   *Server
	Stored   Stored
	// Task makes a client.Task.
	Task func(*pb.Task) any
	// Encode takes a client.JobSpec, and needs no workspace.
	Encode func(any) (*pb.JobSpec, error)
	// Submit rides out a restart.
	Submit func(context.Context, *pb.SubmitRequest) (*pb.SubmitResponse, error)
	// ReadyCluster returns one with its secret, or says why it cannot be used.
	ReadyCluster func(ctx context.Context, name string) (*pb.ClusterView, error)
}

// InternalsOf takes a *client.Client. That package sets it, so that it need not export them; others call inside.Of.
var InternalsOf func(any) Internals

// Dial opens a connection of its own.
func Dial(ctx context.Context, dir workspace.Dir, protocol string) (net.Conn, error) {
	server, err := dir.Server()
	if err != nil {
		return nil, err
	}
	credentials, err := wire.ReadCredentials(dir.Key())
	if err != nil {
		return nil, err
	}
	return wire.Dial(ctx, server.Reachable(), credentials.TLS(protocol))
}

// Close closes idle connections.
func (s *Server) Close() { s.transport.CloseIdleConnections() }

// NewRequestID returns an id that makes a request safe to repeat.
func NewRequestID() string { return rand.Text() }

// Unanswered reports whether a call failed for want of a working server, rather than by that server's own word.
func Unanswered(err error) bool {
	code := connect.CodeOf(err)
	return err != nil && code != connect.CodeUnimplemented && (code == connect.CodeUnavailable || !connect.IsWireError(err))
}

var errOlderServer = errors.New("the workspace's server is an older muster, which cannot do this: " +
	"upgrade it with this muster's `muster down` and `muster up`")

// Cause strips the transport's wrapping from an error.
func Cause(err error) error {
	if notSent, ok := errors.AsType[*NotSentError](err); ok {
		return notSent
	}
	if connect.CodeOf(err) == connect.CodeUnimplemented {
		return errOlderServer
	}
	if wrapped, ok := errors.AsType[*connect.Error](err); ok && wrapped.Code() == connect.CodeFailedPrecondition {
		return StalledError{wrapped.Unwrap()}
	} else if ok {
		return wrapped.Unwrap()
	}
	return err
}
