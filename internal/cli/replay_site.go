package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/inside"
	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (p *performance) chooseSite(ctx context.Context) (err error) {
	if !p.submitPilots {
		p.site, err = p.app.chooseSite(ctx, client.JobSpec{Tasks: []client.TaskSpec{{Pool: p.pool}}}, p.here)
		return err
	}
	// Only a server that lasts has pools.
	dir, named, err := p.workspace()
	if err == nil && !named && !answers(ctx, dir) {
		dir, err = workspace.NewRun()
	}
	if err != nil {
		return err
	}
	c, err := client.Open(string(dir))
	if err != nil {
		return err
	}
	var options server.Options
	serverFlags(&options)
	status, started, err := ensureServer(ctx, c, options)
	if err != nil {
		c.Close()
		return err
	}
	if p.ownsServer = started || status.PID == p.bookmark.Server; p.ownsServer {
		p.bookmark.Server = status.PID
	}
	p.site = &site{Client: c, fresh: !named && started}
	existing, err := c.Pools(ctx)
	for i := 0; err == nil && i < len(p.pools); i++ {
		isNew := !slices.ContainsFunc(existing, func(pool client.Pool) bool { return pool.Name == p.pools[i].Name })
		_, err = inside.Of(c).Server.SetPool(ctx, &pb.SetPoolRequest{Request: remote.NewRequestID(), Spec: p.pools[i], Create: isNew})
	}
	return usage(remote.Cause(err))
}

func (p *performance) isOwnPool(name string) bool {
	return slices.ContainsFunc(p.pools, func(pool *pb.PoolSpec) bool { return pool.Name == name })
}

// releasePools returns when their pilots have been given back.
func (p *performance) releasePools(ctx context.Context) error {
	const timeout = 2 * time.Minute
	for _, pool := range p.pools {
		if err := p.site.RemovePool(ctx, pool.Name); err != nil && !errors.Is(err, client.ErrInvalid) {
			return err
		}
	}
	if p.ownsServer {
		return p.down(ctx, p.site.Client, nil)
	}
	for began := time.Now(); len(p.pools) > 0; time.Sleep(100 * time.Millisecond) {
		pilots, err := p.site.Pilots(ctx)
		if err != nil || !slices.ContainsFunc(pilots, func(pilot client.Pilot) bool { return p.isOwnPool(pilot.Pool) && !pilot.GivenBack }) {
			return err
		}
		if time.Since(began) > timeout {
			p.say("warning: some of the replay's pilots are still at work, and are given back when that ends: see `muster pilots`")
			break
		}
	}
	return nil
}

// fit settles each task's pool, and suits it to the nodes.
func (p *performance) fit(ctx context.Context) error {
	pools, errPools := p.site.Pools(ctx)
	nodes, errNodes := p.site.Nodes(ctx)
	if err := errors.Join(errPools, errNodes); err != nil {
		return err
	}
	p.plan.ChoosePools(func(recorded string) string {
		switch {
		case p.isOwnPool(replay.PoolName(recorded)):
			return replay.PoolName(recorded)
		case p.pool == "" && !p.site.temporary() && slices.ContainsFunc(pools, func(pool client.Pool) bool { return pool.Name == recorded }):
			return recorded
		}
		return p.pool
	})
	site := replay.Site{Refuses: func(job *pb.JobSpec) error {
		_, err := inside.Of(p.site.Client).Submit(ctx, &pb.SubmitRequest{Spec: job, MustFit: true, DryRun: true})
		if errors.Is(err, client.ErrInvalid) {
			return replay.Refusal{Err: err}
		}
		return err
	}}
	for _, n := range nodes {
		if n.Connected && (n.State == "idle" || n.State == "busy") && (p.pool == "" || n.Pool == p.pool) {
			site.MilliCPUs = append(site.MilliCPUs, units.ToMilli(n.CPUs))
		}
	}
	notes, err := p.plan.Fit(site)
	if err == nil {
		p.warn(notes)
	}
	return err
}
