package conn

import (
	"cmp"
	"context"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Status sums up the workspace.
func (c *Client) Status(ctx context.Context) (view.Status, error) {
	status, err := read(ctx, c, reader.GetStatus, &pb.Empty{})
	if err != nil {
		return view.Status{}, err
	}
	return view.StatusOf(string(c.Dir), status), nil
}

// Shutdown evicts all tasks, gives the pilots back and stops the server. It describes any pilot that is left.
func (c *Client) Shutdown(ctx context.Context) (warnings []string, err error) {
	response, err := change(ctx, c, c.Server.Shutdown, &pb.Empty{})
	return response.GetWarnings(), err
}

// Nodes lists all nodes, gone ones too.
func (c *Client) Nodes(ctx context.Context) ([]view.Node, error) {
	list, err := read(ctx, c, reader.ListNodes, &pb.Empty{})
	return view.All(list.GetNodes(), view.NodeOf), err
}

// Pilots lists all pilots, oldest first.
func (c *Client) Pilots(ctx context.Context) ([]view.Pilot, error) {
	list, err := read(ctx, c, reader.ListPilots, &pb.Empty{})
	return view.All(list.GetPilots(), view.PilotOf), err
}

// Pools lists the pools by name, with their passwords.
func (c *Client) Pools(ctx context.Context) ([]view.Pool, error) {
	list, err := read(ctx, c, reader.ListPools, &pb.Empty{})
	return view.All(list.GetPools(), view.PoolOf), err
}

// Pool returns the pool of a name.
func (c *Client) Pool(ctx context.Context, name string) (view.Pool, error) {
	pools, err := c.Pools(ctx)
	if err != nil {
		return view.Pool{}, err
	}
	var names []string
	for _, pool := range pools {
		if pool.Name == name {
			return pool, nil
		}
		names = append(names, pool.Name)
	}
	hint := cmp.Or(text.Suggest(name, names), ": `muster pools` lists them")
	return view.Pool{}, Invalidf("there is no pool %q%s", name, hint)
}

// AddPool adds a pool.
func (c *Client) AddPool(ctx context.Context, pool *pb.PoolSpec) error {
	_, err := change(ctx, c, c.Server.SetPool, &pb.SetPoolRequest{Request: NewRequestID(), Spec: pool, Create: true})
	return err
}

// SetPool replaces the settings of the pool of the same name.
func (c *Client) SetPool(ctx context.Context, pool *pb.PoolSpec) error {
	_, err := change(ctx, c, c.Server.SetPool, &pb.SetPoolRequest{Request: NewRequestID(), Spec: pool})
	return err
}

// RemovePool removes a pool.
func (c *Client) RemovePool(ctx context.Context, name string) error {
	_, err := change(ctx, c, c.Server.RemovePool, &pb.RemovePoolRequest{Request: NewRequestID(), Name: text.Valid(name)})
	return err
}

// PreviewPool asks the server how a pool would submit a pilot.
func (c *Client) PreviewPool(ctx context.Context, pool *pb.PoolSpec) (string, error) {
	response, err := change(ctx, c, c.Server.PreviewPool, pool)
	return string(response.GetCommand()), err
}
