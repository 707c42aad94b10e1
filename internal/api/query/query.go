// Package query answers questions about a workspace. The server runs it on its live state, and a client on the
// replayed journal when no server is up, so both give the same answers.
package query

import (
	"context"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// Source lends out the state.
type Source interface {
	// Read calls look, and returns once what it saw is durable.
	Read(ctx context.Context, look func(*core.Core)) error
	// Await returns when ready is true, or when the context ends.
	Await(ctx context.Context, ready func(*core.Core) bool)
}

// Service implements pbconnect.ReaderHandler and pbconnect.InsightHandler.
type Service struct {
	Source    Source
	OutputDir string
	orders    orders
}

// Refusal marks an error as the caller's own. It passes nil through.
func Refusal(err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeInvalidArgument, err)
}

func read[T any](ctx context.Context, s *Service, look func(*core.Core) T) (answer T, err error) {
	err = s.Source.Read(ctx, func(c *core.Core) { answer = look(c) })
	return answer, err
}

// readTarget calls look with the job or the tasks of a name, and refuses a name that stands for none.
func (s *Service) readTarget(ctx context.Context, name string, look func(*core.Core, core.Target)) error {
	notFound, err := read(ctx, s, func(c *core.Core) error {
		target, err := c.Find(name)
		if err != nil {
			return err
		}
		look(c, target)
		return nil
	})
	if err != nil {
		return err
	}
	return Refusal(notFound)
}

func (s *Service) GetStatus(ctx context.Context, _ *pb.Empty) (*pb.Status, error) {
	return read(ctx, s, (*core.Core).Status)
}

func (s *Service) ListJobs(ctx context.Context, request *pb.ListJobsRequest) (*pb.JobList, error) {
	return read(ctx, s, func(c *core.Core) *pb.JobList { return c.ListJobs(request) })
}

func (s *Service) ListNodes(ctx context.Context, _ *pb.Empty) (*pb.NodeList, error) {
	return read(ctx, s, func(c *core.Core) *pb.NodeList { return &pb.NodeList{Nodes: c.Nodes()} })
}

func (s *Service) ListPilots(ctx context.Context, _ *pb.Empty) (*pb.PilotList, error) {
	return read(ctx, s, func(c *core.Core) *pb.PilotList { return &pb.PilotList{Pilots: c.Pilots()} })
}

func (s *Service) ListPools(ctx context.Context, _ *pb.Empty) (*pb.PoolList, error) {
	return read(ctx, s, func(c *core.Core) *pb.PoolList { return &pb.PoolList{Pools: c.Pools()} })
}

func (s *Service) ListClusters(ctx context.Context, _ *pb.Empty) (*pb.ClusterList, error) {
	return read(ctx, s, func(c *core.Core) *pb.ClusterList { return &pb.ClusterList{Clusters: c.Clusters()} })
}

func (s *Service) GetCluster(ctx context.Context, request *pb.Target) (view *pb.ClusterView, _ error) {
	var notFound error
	err := s.Source.Read(ctx, func(c *core.Core) { view, notFound = c.Cluster(request.Target) })
	if err != nil {
		return nil, err
	}
	return view, Refusal(notFound)
}

func (s *Service) ListScripts(ctx context.Context, query *pb.ScriptQuery) (list *pb.ScriptList, _ error) {
	var refusal error
	if err := s.Source.Read(ctx, func(c *core.Core) { list, refusal = c.Scripts(query) }); err != nil {
		return nil, err
	}
	return list, Refusal(refusal)
}

func (s *Service) ListTasks(ctx context.Context, request *pb.ListTasksRequest) (list *pb.TaskList, err error) {
	if request.SortBy != "" {
		return s.listSorted(ctx, request)
	}
	err = s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) { list = c.Tasks(target, request) })
	return list, err
}

// Explain adds to the core's explanation what the failed tasks have written.
func (s *Service) Explain(ctx context.Context, request *pb.Target) (*pb.Explanation, error) {
	var explanation *pb.Explanation
	var end int64
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		explanation = c.Explain(target)
		end = c.OutputEnd()
	})
	if err != nil {
		return nil, err
	}
	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	explanation.Failures = groupByError(log, explanation.Failures)
	return explanation, nil
}
