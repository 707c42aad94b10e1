package conn

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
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
	// numbers and handles are set by Numbered and WithHandles.
	numbers []uint32
	handles []string
}

// Numbered selects nodes by their numbers, which unlike names are never given out again.
func Numbered(numbers []uint32) Selection { return Selection{numbers: numbers} }

// WithHandles narrows a selection to some of the targets that Off has listed.
func WithHandles(s Selection, handles []string) Selection {
	s.handles = handles
	return s
}

func (s Selection) encode() *pb.Selection {
	return &pb.Selection{
		Nodes: view.All(s.Nodes, text.Valid), Constraint: text.Valid(s.Constraint), Pool: text.Valid(s.Pool), All: s.All,
		Numbers: s.numbers, Handles: view.All(s.handles, text.Valid),
	}
}

// Drain keeps new tasks off nodes, and returns their names. A warning names those that keep an earlier reason.
func (c *Client) Drain(ctx context.Context, nodes Selection, reason string) (names, warnings []string, err error) {
	request := &pb.DrainRequest{Request: NewRequestID(), Selection: nodes.encode(), Reason: text.Valid(reason)}
	response, err := change(ctx, c, c.Server.Drain, request)
	return response.GetNodes(), response.GetWarnings(), err
}

// Undrain lets nodes take work again, and names those that were drained. A warning names those that cannot.
func (c *Client) Undrain(ctx context.Context, nodes Selection) (names, warnings []string, err error) {
	request := &pb.DrainRequest{Request: NewRequestID(), Selection: nodes.encode(), Undo: true}
	response, err := change(ctx, c, c.Server.Drain, request)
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
	name := strings.ToUpper(strings.ReplaceAll(cmp.Or(o.Type, "graceful"), "-", "_"))
	kind := pb.OffType(pb.OffType_value["OFF_TYPE_"+name])
	switch {
	case kind == pb.OffType_OFF_TYPE_UNSPECIFIED:
		return nil, Invalidf("there is no type %q: choose from graceful, fast, peaceful and force-graceful", o.Type)
	case o.Grace != nil && (kind == pb.OffType_OFF_TYPE_FAST || kind == pb.OffType_OFF_TYPE_PEACEFUL):
		return nil, Invalidf("only a graceful off has a --grace")
	}
	grace := *cmp.Or(o.Grace, new(defaultOffGrace))
	return &pb.OffRequest{Request: NewRequestID(), Type: kind, Grace: int64(grace), DryRun: o.DryRun}, nil
}

// Off turns off the whole pilots of the selected nodes, and does not wait.
func (c *Client) Off(ctx context.Context, nodes Selection, options OffOptions) (
	targets []view.OffTarget, warnings []string, err error,
) {
	request, err := options.encode()
	if err != nil {
		return nil, nil, err
	}
	request.Selection = nodes.encode()
	response, err := change(ctx, c, c.Server.Off, request)
	return view.All(response.GetTargets(), view.OffTargetOf), response.GetWarnings(), err
}

// NotYetOff returns those of Off's targets that have yet to be given back or, for a node with no pilot, to leave.
func (c *Client) NotYetOff(ctx context.Context, targets []view.OffTarget) ([]view.OffTarget, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	pilots, err := c.Pilots(ctx)
	if err != nil {
		return nil, err
	}
	isOff := func(t view.OffTarget) bool {
		if t.Pilot != nil {
			return pilots[*t.Pilot-1].GivenBack
		}
		return !slices.ContainsFunc(nodes, func(n view.Node) bool { return n.Handle == t.Handle && n.State != "gone" })
	}
	return slices.DeleteFunc(slices.Clone(targets), isOff), nil
}
