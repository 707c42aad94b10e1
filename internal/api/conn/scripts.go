package conn

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Scripts lists the batch scripts that a query asks for, in the order of their aliases.
func (c *Client) Scripts(ctx context.Context, query *pb.ScriptQuery) (jobs []*pb.ScriptJob, _ error) {
	for query.Cursor = 0; ; {
		page, err := read(ctx, c, reader.ListScripts, query)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, page.Jobs...)
		query.Cursor = page.Cursor
		if page.Cursor == 0 {
			return jobs, nil
		}
	}
}

// OrderScripts signals or evicts batch scripts, and returns how many were on a node that could be told.
func (c *Client) OrderScripts(ctx context.Context, request *pb.OrderScriptsRequest) (int64, error) {
	response, err := change(ctx, c, c.Server.OrderScripts, request)
	return response.GetTasks(), err
}

// CancelSlots is Cancel for tasks that are named by their slots.
func (c *Client) CancelSlots(ctx context.Context, tasks *pb.Slots) error {
	request := changeOf(fmt.Sprint(tasks.Job))
	request.Only = tasks
	_, err := change(ctx, c, c.Server.Cancel, request)
	return err
}

// Machines returns the nodes and the pools, with what users are not shown.
func (c *Client) Machines(ctx context.Context) ([]*pb.Node, []*pb.Pool, error) {
	nodes, err := read(ctx, c, reader.ListNodes, &pb.Empty{})
	if err != nil {
		return nil, nil, err
	}
	pools, err := c.StoredPools(ctx)
	return nodes.Nodes, pools, err
}

// StoredPools is Pools with what users are not shown.
func (c *Client) StoredPools(ctx context.Context) ([]*pb.Pool, error) {
	list, err := read(ctx, c, reader.ListPools, &pb.Empty{})
	return list.GetPools(), err
}
