package glideinoff

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
)

// Masters returns one selected node of each pilot. If none is selected, its error says why.
func (in *Invocation) Masters(ctx context.Context, c *conn.Client) ([]view.Node, error) {
	filter, err := attribute.ParseConstraint(cmp.Or(in.Constraint, "false"))
	if err != nil {
		return nil, err
	}
	nodes, err := in.nodesOfPool(ctx, c)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	adOf := func(n view.Node) classad.Ad { return filter.Node(view.EncodeNode(n)) }
	isSelected := func(n view.Node) bool {
		return in.All || slices.Contains(in.Names, n.Name) || in.Address == n.Handle || filter.Matches(adOf(n), now)
	}
	var masters []view.Node
	hasMaster := map[string]bool{}
	for _, n := range nodes {
		if !hasMaster[n.Handle] && isSelected(n) {
			hasMaster[n.Handle] = true
			masters = append(masters, n)
		}
	}
	switch {
	case filter.TimedOut():
		return nil, attribute.ErrSlowPattern
	case len(masters) > 0:
		return masters, nil
	case len(nodes) > 0 && in.Constraint != "":
		return nil, fmt.Errorf("%s\n%s", NoMatch, attribute.Explain(filter, nodes, adOf, "node", now))
	}
	return nil, fmt.Errorf("%s\npool %s has %s", NoMatch, text.Printable(in.Pool), text.Count(len(nodes), "node"))
}

func (in *Invocation) nodesOfPool(ctx context.Context, c *conn.Client) ([]view.Node, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	if !status.Running {
		return nil, fmt.Errorf("no server is up for the workspace %s", string(c.Dir))
	}
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(n view.Node) bool { return n.State == "gone" || n.Pool != in.Pool }), nil
}

// TurnOff turns off the pilot of one of the Masters.
func (in *Invocation) TurnOff(ctx context.Context, c *conn.Client, master view.Node) (warnings []string, err error) {
	// The handle keeps the request from reaching a new node that has taken the name.
	selection := conn.Selection{Constraint: fmt.Sprintf("handle =?= %q", master.Handle), Nodes: []string{master.Name}}
	_, warnings, err = c.Off(ctx, selection, conn.OffOptions{Type: in.Type})
	return warnings, err
}
