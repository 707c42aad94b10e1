package server

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/collect"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const downReason = "the server was stopped"

func (s *Server) newHTTPServer() *http.Server {
	handlers := api{&query.Service{Source: s, OutputDir: s.Workspace.Output()}, s}
	options := connect.WithHandlerOptions(connect.WithReadMaxBytes(wire.MaxMessage), connect.WithCompressMinBytes(math.MaxInt))
	routes := http.NewServeMux()
	routes.Handle(pbconnect.NewReaderHandler(handlers, options))
	routes.Handle(pbconnect.NewControlHandler(handlers, options))
	routes.Handle(pbconnect.NewInsightHandler(handlers, options))
	proven := func(serve func(*tls.Conn)) func(*http.Server, *tls.Conn, http.Handler) {
		return func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			defer s.endOnPanic()
			s.lobby.release(conn)
			serve(conn)
		}
	}
	return &http.Server{
		ConnContext: withConnection,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateActive || state == http.StateClosed {
				s.lobby.release(conn)
			}
			s.around.noteConnection(conn, state)
		},
		Handler: http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if _, owner := s.credentials.Peer(request.TLS); !owner {
				http.Error(response, "a pilot's key serves only its agents", http.StatusForbidden)
				return
			}
			if isTooNew(request) {
				http.NotFound(response, request)
				return
			}
			defer s.endOnPanic()
			s.around.noteCaller(request)
			routes.ServeHTTP(response, request)
		}),
		TLSConfig: s.credentials.TLS(wire.AgentProtocol, wire.StageProtocol, wire.ChannelProtocol, "http/1.1"),
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
			wire.AgentProtocol: proven(s.serveAgent), wire.StageProtocol: proven(s.serveStaging), wire.ChannelProtocol: proven(s.serveChannel),
		},
		ReadHeaderTimeout: helloTimeout,
		// Agents try all addresses at once and drop the losers, so failed handshakes are no news.
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

// isTooNew lets a later client read, and stop this server to replace it.
func isTooNew(request *http.Request) bool {
	version, _ := strconv.Atoi(request.Header.Get(wire.ClientVersionHeader))
	path := request.URL.Path
	return version > wire.ClientVersion && strings.HasPrefix(path, "/"+pbconnect.ControlName+"/") && path != pbconnect.ControlShutdownProcedure
}

// api implements all services.
type api struct {
	*query.Service
	server *Server
}

func decide[T any](ctx context.Context, s *Server, request func(*core.Core) (*T, error)) (*T, error) {
	return decideBy(ctx, s.change, request)
}

func decideBy[T any](
	ctx context.Context, change func(context.Context, func(*core.Core)) error, request func(*core.Core) (*T, error),
) (response *T, err error) {
	var refusal error
	if err := change(ctx, func(c *core.Core) { response, refusal = request(c) }); err != nil {
		return nil, err
	}
	return response, query.Refusal(refusal)
}

// GetStatus does not wait for a commit, so that it answers when the disk does not.
func (a api) GetStatus(context.Context, *pb.Empty) (status *pb.Status, _ error) {
	s := a.server
	s.with(func(c *core.Core) {
		status = c.Status()
		if s.problem != nil {
			status.Problem = text.Valid(s.problem.Error())
		}
		status.Warnings = append(status.Warnings, s.files.warnings()...)
	})
	if status == nil {
		return nil, context.Cause(s.ctx)
	}
	status.Running, status.Pid, status.Host, status.Temporary = true, int32(s.self.PID), text.Valid(s.self.Host), s.Temporary
	return status, nil
}

func (a api) Submit(ctx context.Context, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	if err := spec.Check(request.Spec); err != nil {
		return nil, query.Refusal(err)
	}
	if err := spec.CheckValues(request.Spec); err != nil {
		return nil, query.Refusal(err)
	}
	spec.MarkCollectedFiles(request.Spec, true)
	if err := collect.CheckPlaces(request.Spec); err != nil {
		return nil, query.Refusal(err)
	}
	return decide(ctx, a.server, func(c *core.Core) (*pb.SubmitResponse, error) { return c.Submit(request) })
}

func (a api) Cancel(ctx context.Context, request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	return decideBy(ctx, a.server.changeOnHold, func(c *core.Core) (*pb.ChangeResponse, error) { return c.Cancel(request) })
}

func (a api) Retry(ctx context.Context, request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	return decide(ctx, a.server, func(c *core.Core) (*pb.ChangeResponse, error) { return c.Retry(request) })
}

func (a api) SetPool(ctx context.Context, request *pb.SetPoolRequest) (*pb.Empty, error) {
	system, expected, err := systems.CheckPool(request.Spec)
	if err == nil && request.Create {
		err = systems.CheckInstalled(system)
	}
	if err != nil {
		return nil, query.Refusal(err)
	}
	request.Spec.Hosts = systems.Hosts(request.Spec)
	return decide(ctx, a.server, func(c *core.Core) (*pb.Empty, error) { return &pb.Empty{}, c.SetPool(request, expected) })
}

func (a api) PreviewPool(_ context.Context, pool *pb.PoolSpec) (*pb.PoolPreview, error) {
	command, err := pilot.Preview(a.server.Workspace, pool)
	return &pb.PoolPreview{Command: []byte(command)}, query.Refusal(err)
}

func (a api) RemovePool(ctx context.Context, request *pb.RemovePoolRequest) (*pb.Empty, error) {
	return decide(ctx, a.server, func(c *core.Core) (*pb.Empty, error) { return &pb.Empty{}, c.RemovePool(request) })
}

func (a api) ScaleCluster(ctx context.Context, request *pb.ScaleClusterRequest) (*pb.ScaleClusterResponse, error) {
	return decide(ctx, a.server, func(c *core.Core) (*pb.ScaleClusterResponse, error) { return c.ScaleCluster(request) })
}

func (a api) Drain(ctx context.Context, request *pb.DrainRequest) (*pb.DrainResponse, error) {
	return decide(ctx, a.server, func(c *core.Core) (*pb.DrainResponse, error) { return c.Drain(request) })
}

func (a api) Off(ctx context.Context, request *pb.OffRequest) (*pb.OffResponse, error) {
	return decide(ctx, a.server, func(c *core.Core) (*pb.OffResponse, error) { return c.Off(request) })
}

func (a api) Adopt(ctx context.Context, request *pb.AdoptRequest) (*pb.AdoptResponse, error) {
	if _, err := systems.Named(request.System); err != nil {
		return nil, query.Refusal(err)
	}
	return decide(ctx, a.server, func(c *core.Core) (*pb.AdoptResponse, error) {
		pilot, err := c.Adopt(request)
		return &pb.AdoptResponse{Pilot: pilot}, err
	})
}

func (a api) Shutdown(context.Context, *pb.Empty) (*pb.ShutdownResponse, error) {
	left, err := a.server.Stop(downReason)
	if err == nil {
		<-a.server.released
	}
	return &pb.ShutdownResponse{Warnings: left}, err
}
