package cli

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// giveBackTimeout is how long a replay waits for its pilots to go, on a server that it has not started.
const giveBackTimeout = 2 * time.Minute

// openSession chooses where the replay runs.
func (r *replayRun) openSession(ctx context.Context) (err error) {
	if !r.submitPilots {
		r.session, err = r.opener(r.here).Open(ctx, session.Needs{Pool: r.pool != ""})
		return err
	}
	// Only a server that lasts has pools.
	r.session, err = r.opener(r.here).ConnectOrMake(ctx)
	if err != nil {
		return err
	}
	status, started, err := session.EnsureServer(ctx, r.session.Client, session.DefaultServerOptions())
	if err != nil {
		r.session.Close()
		return err
	}
	r.ownsServer = started || status.PID == r.bookmark.Server
	if r.ownsServer {
		r.bookmark.Server = status.PID
	}
	return nil
}

// ownPools names those that --submit-pilots adds.
func (r *replayRun) ownPools() []string { return view.All(r.pools, (*pb.PoolSpec).GetName) }

// releasePools removes the replay's pools, and returns when their pilots have been given back.
func (r *replayRun) releasePools(ctx context.Context) error {
	if !r.submitPilots {
		return nil
	}
	if err := r.session.RemovePools(ctx, r.ownPools()); err != nil {
		return err
	}
	if r.ownsServer {
		return r.down(ctx, r.session.Client)
	}
	inTime, err := r.session.AwaitGivenBack(ctx, r.ownPools(), giveBackTimeout)
	if err != nil {
		return err
	}
	if !inTime {
		r.say("warning: some of the replay's pilots are still at work, and are given back when that ends: " +
			"see `muster pilots`")
	}
	return nil
}

// fit settles each task's pool, and suits it to the nodes.
func (r *replayRun) fit(ctx context.Context) error {
	pools, err := r.session.Pools(ctx)
	if err != nil {
		return err
	}
	site, err := replay.ServerSite(ctx, r.session.Client, r.pool)
	if err != nil {
		return err
	}
	r.plan.ChoosePools(func(recorded string) string { return r.choosePool(recorded, pools) })
	notes, err := r.plan.Fit(site)
	if err != nil {
		return err
	}
	r.warn(notes)
	return nil
}

// choosePool returns the pool for the tasks of a recorded one, or "" for any.
func (r *replayRun) choosePool(recorded string, existing []view.Pool) string {
	if own := replay.PoolName(recorded); slices.Contains(r.ownPools(), own) {
		return own
	}
	if r.pool != "" {
		return r.pool
	}
	exists := slices.ContainsFunc(existing, func(pool view.Pool) bool { return pool.Name == recorded })
	if exists && !r.session.IsTemporary() {
		return recorded
	}
	return ""
}
