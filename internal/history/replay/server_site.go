package replay

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// ServerSite describes a server's nodes: all of them, or those of a pool.
func ServerSite(ctx context.Context, c *conn.Client, pool string) (Site, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return Site{}, err
	}
	var site Site
	for _, n := range nodes {
		isUp := n.Connected && view.TakesWork(n)
		isInPool := pool == "" || n.Pool == pool
		if isUp && isInPool {
			site.MilliCPUs = append(site.MilliCPUs, units.ToMilli(n.CPUs))
		}
	}
	site.Refuses = func(job *pb.JobSpec) error {
		_, err := c.SubmitAsIs(ctx, &pb.SubmitRequest{Spec: job, MustFit: true, DryRun: true})
		if errors.Is(err, conn.ErrInvalid) {
			return Refusal{Err: err}
		}
		return err
	}
	return site, nil
}
