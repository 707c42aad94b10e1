package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (p *performance) chooseSite(ctx context.Context) (err error) {
	if !p.submitPilots {
		p.site, err = p.opener(p.here).Open(ctx, session.Needs{Pool: p.pool != ""})
		return err
	}
	// Only a server that lasts has pools.
	s, err := p.opener(p.here).ConnectOrMake(ctx)
	if err != nil {
		return err
	}
	status, started, err := session.EnsureServer(ctx, s.Client, session.DefaultServerOptions())
	if err != nil {
		s.Close()
		return err
	}
	p.site = s
	p.ownsServer = started || status.PID == p.bookmark.Server
	if p.ownsServer {
		p.bookmark.Server = status.PID
	}
	return usage(p.setPools(ctx))
}

func (p *performance) setPools(ctx context.Context) error {
	existing, err := p.site.Pools(ctx)
	if err != nil {
		return err
	}
	for _, pool := range p.pools {
		set := p.site.AddPool
		if slices.ContainsFunc(existing, func(other view.Pool) bool { return other.Name == pool.Name }) {
			set = p.site.SetPool
		}
		if err := set(ctx, pool); err != nil {
			return err
		}
	}
	return nil
}

func (p *performance) isOwnPool(name string) bool {
	return slices.ContainsFunc(p.pools, func(pool *pb.PoolSpec) bool { return pool.Name == name })
}

// releasePools returns when their pilots have been given back.
func (p *performance) releasePools(ctx context.Context) error {
	const timeout = 2 * time.Minute
	for _, pool := range p.pools {
		if err := p.site.RemovePool(ctx, pool.Name); err != nil && !errors.Is(err, conn.ErrInvalid) {
			return err
		}
	}
	if p.ownsServer {
		return p.down(ctx, p.site.Client, nil)
	}
	for began := time.Now(); len(p.pools) > 0; time.Sleep(100 * time.Millisecond) {
		pilots, err := p.site.Pilots(ctx)
		if err != nil || !slices.ContainsFunc(pilots, func(pilot view.Pilot) bool { return p.isOwnPool(pilot.Pool) && !pilot.GivenBack }) {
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
		case p.pool == "" && !p.site.IsTemporary() && slices.ContainsFunc(pools, func(pool view.Pool) bool { return pool.Name == recorded }):
			return recorded
		}
		return p.pool
	})
	site := replay.Site{Refuses: func(job *pb.JobSpec) error {
		_, err := p.site.SubmitAsIs(ctx, &pb.SubmitRequest{Spec: job, MustFit: true, DryRun: true})
		if errors.Is(err, conn.ErrInvalid) {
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
