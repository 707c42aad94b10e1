package server

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/collect"
)

const downReason = "the server was stopped"

// api implements all services. The embedded Service answers the calls that only read.
type api struct {
	*query.Service
	server *Server
}

// decide puts a request to the core, and returns its answer once that is durable.
func decide[T any](ctx context.Context, s *Server, request func(*core.Core) (*T, error)) (*T, error) {
	return decideBy(ctx, s.change, request)
}

// decideBy is decide with a choice between Server.change and Server.changeOnHold.
func decideBy[T any](
	ctx context.Context, change func(context.Context, func(*core.Core)) error, request func(*core.Core) (*T, error),
) (*T, error) {
	var response *T
	var refusal error
	if err := change(ctx, func(c *core.Core) { response, refusal = request(c) }); err != nil {
		return nil, err
	}
	return response, query.Refusal(refusal)
}

func (a api) Submit(ctx context.Context, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	if err := prepareSubmission(request); err != nil {
		return nil, query.Refusal(err)
	}
	return decide(ctx, a.server, func(c *core.Core) (*pb.SubmitResponse, error) {
		thaw := a.server.freezeStatus(c, request.Spec)
		defer thaw()
		return c.Submit(request)
	})
}

// prepareSubmission does the checks that need no state, and looks at the files that the core cannot.
func prepareSubmission(request *pb.SubmitRequest) error {
	if err := spec.Check(request.Spec); err != nil {
		return err
	}
	if err := spec.CheckValues(request.Spec); err != nil {
		return err
	}
	spec.MarkCollectedFiles(request.Spec, true)
	request.LacksSharedFile = request.Resume && spec.LacksSharedFile(request.Spec)
	return collect.CheckPlaces(request.Spec)
}

func (a api) Cancel(ctx context.Context, request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	choice, err := a.ChooseFor(ctx, query.Change{Request: request})
	if err != nil {
		return nil, err
	}
	cancel := func(c *core.Core) (*pb.ChangeResponse, error) { return c.Cancel(choice.Request(c)) }
	return decideBy(ctx, a.server.changeOnHold, cancel)
}

func (a api) Retry(ctx context.Context, request *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	choice, err := a.ChooseFor(ctx, query.Change{Request: request, IsRetry: true})
	if err != nil {
		return nil, err
	}
	return decide(ctx, a.server, func(c *core.Core) (*pb.ChangeResponse, error) { return c.Retry(choice.Request(c)) })
}

func (a api) OrderScripts(ctx context.Context, request *pb.OrderScriptsRequest) (*pb.ChangeResponse, error) {
	return decide(ctx, a.server, func(c *core.Core) (*pb.ChangeResponse, error) { return c.OrderScripts(request) })
}

func (a api) SetPool(ctx context.Context, request *pb.SetPoolRequest) (*pb.Empty, error) {
	system, expected, err := systems.CheckPool(request.Spec)
	if err != nil {
		return nil, query.Refusal(err)
	}
	if request.Create {
		if err := systems.CheckInstalled(system); err != nil {
			return nil, query.Refusal(err)
		}
	}
	request.Spec.Hosts = systems.Hosts(request.Spec)
	return decide(ctx, a.server, func(c *core.Core) (*pb.Empty, error) {
		return &pb.Empty{}, c.SetPool(request, expected)
	})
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
