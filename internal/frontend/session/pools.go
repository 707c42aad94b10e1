package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// EncodePool fills in a pool's defaults and checks it, with no server.
func EncodePool(pool view.PoolSpec) (*pb.PoolSpec, error) {
	encoded, err := view.EncodePool(pool)
	if err != nil {
		return nil, conn.Invalid(err)
	}
	_, _, err = systems.CheckPool(encoded)
	return encoded, conn.Invalid(err)
}

// UsesAllHosts reports whether a pool has a list of hosts, and may have a pilot on each.
func UsesAllHosts(pool view.PoolSpec) bool {
	hosts := systems.Hosts(&pb.PoolSpec{System: pool.System, NativeArguments: text.Bytes(pool.NativeArguments)})
	return len(hosts) > 0 && pool.MaxPilots == len(hosts)
}

// SetPaused pauses or resumes the pool of a name.
func SetPaused(ctx context.Context, c *conn.Client, name string, paused bool) error {
	pool, err := c.Pool(ctx, name)
	if err != nil {
		return err
	}
	pool.Paused = paused
	encoded, err := EncodePool(pool.PoolSpec)
	if err != nil {
		return err
	}
	return c.SetPool(ctx, encoded)
}

// PutPools adds pools, or replaces the settings of those that the workspace has already.
func (s *Session) PutPools(ctx context.Context, pools []*pb.PoolSpec) error {
	existing, err := s.Pools(ctx)
	if err != nil {
		return err
	}
	for _, pool := range pools {
		put := s.AddPool
		if slices.ContainsFunc(existing, func(other view.Pool) bool { return other.Name == pool.Name }) {
			put = s.SetPool
		}
		if err := put(ctx, pool); err != nil {
			return err
		}
	}
	return nil
}

// RemovePools removes those of the pools that the workspace has.
func (s *Session) RemovePools(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := s.RemovePool(ctx, name); err != nil && !errors.Is(err, conn.ErrInvalid) {
			return err
		}
	}
	return nil
}

// AwaitGivenBack waits until all pilots of the pools have been given back, and reports whether that was in time.
func (s *Session) AwaitGivenBack(ctx context.Context, pools []string, timeout time.Duration) (bool, error) {
	isHeld := func(p view.Pilot) bool { return slices.Contains(pools, p.Pool) && !p.GivenBack }
	deadline := time.Now().Add(timeout)
	for {
		pilots, err := s.Pilots(ctx)
		if err != nil {
			return false, err
		}
		if !slices.ContainsFunc(pilots, isHeld) {
			return true, nil
		}
		if time.Now().After(deadline) {
			return false, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
}
