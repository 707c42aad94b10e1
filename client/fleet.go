package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const defaultOffGrace = 2 * time.Minute

// Selection chooses nodes. All that it gives must hold, and one that gives nothing is refused.
type Selection struct {
	Nodes []string
	// Constraint is a ClassAd expression.
	Constraint, Pool string
	All              bool
}

func (s Selection) encode() *pb.Selection {
	return &pb.Selection{Nodes: convert(s.Nodes, text.Valid), Constraint: text.Valid(s.Constraint), Pool: text.Valid(s.Pool), All: s.All}
}

// Drain keeps new tasks off nodes, and returns their names. Their running tasks go on.
func (c *Client) Drain(ctx context.Context, nodes Selection, reason string) ([]string, error) {
	request := &pb.DrainRequest{Request: remote.NewRequestID(), Selection: nodes.encode(), Reason: text.Valid(reason)}
	response, err := change(ctx, c, c.server.Drain, request)
	return response.GetNodes(), err
}

// Undrain lets nodes take work again. A warning names each that cannot.
func (c *Client) Undrain(ctx context.Context, nodes Selection) (names, warnings []string, err error) {
	response, err := change(ctx, c, c.server.Drain, &pb.DrainRequest{Request: remote.NewRequestID(), Selection: nodes.encode(), Undo: true})
	return response.GetNodes(), response.GetWarnings(), err
}

// OffOptions mean what the flags of `muster off` do.
type OffOptions struct {
	// Type defaults to graceful, and Grace to two minutes.
	Type   string
	Grace  *time.Duration
	DryRun bool
}

func (o OffOptions) encode() (*pb.OffRequest, error) {
	name := cmp.Or(o.Type, "graceful")
	kind := pb.OffType(pb.OffType_value["OFF_TYPE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))])
	switch {
	case kind == pb.OffType_OFF_TYPE_UNSPECIFIED:
		return nil, fmt.Errorf("there is no type %q: choose from graceful, fast, peaceful and force-graceful", o.Type)
	case o.Grace != nil && (kind == pb.OffType_OFF_TYPE_FAST || kind == pb.OffType_OFF_TYPE_PEACEFUL):
		return nil, errors.New("only a graceful off has a --grace")
	}
	return &pb.OffRequest{Request: remote.NewRequestID(), Type: kind, Grace: int64(*cmp.Or(o.Grace, new(defaultOffGrace))), DryRun: o.DryRun}, nil
}

// OffTarget is a pilot that is turned off, or a node that has none.
type OffTarget struct {
	Pilot   *int   `json:"pilot"`
	Pool    string `json:"pool"`
	BatchID string `json:"batch_id"`
	// Handle is as in Node.
	Handle string   `json:"handle"`
	Nodes  []string `json:"nodes"`
	// Running is how many tasks it has, and Tasks names the first few.
	Running int      `json:"running"`
	Tasks   []string `json:"tasks"`
}

// Off turns off the whole pilots of the selected nodes, and withdraws the queued ones that the selection covers. It
// does not wait. If the selection names a pool, that is paused.
func (c *Client) Off(ctx context.Context, nodes Selection, options OffOptions) (targets []OffTarget, warnings []string, err error) {
	request, err := options.encode()
	if err != nil {
		return nil, nil, invalid(err)
	}
	request.Selection = nodes.encode()
	response, err := change(ctx, c, c.server.Off, request)
	return convert(response.GetTargets(), func(t *pb.OffTarget) OffTarget {
		target := OffTarget{
			Pool: t.Pool, BatchID: t.BatchId, Handle: t.Handle, Running: int(t.Running),
			Nodes: append([]string{}, t.Nodes...), Tasks: append([]string{}, t.Tasks...),
		}
		if t.Pilot != 0 {
			target.Pilot = new(int(t.Pilot))
		}
		return target
	}), response.GetWarnings(), err
}
