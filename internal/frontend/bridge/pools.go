package bridge

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (r *request) addPool(ctx context.Context) (any, error) {
	if !r.session.CanHavePools() {
		return nil, conn.Invalidf("this client has started a server with no pools: " +
			"add pools before anything else, or run `muster up` first")
	}
	pool, err := r.bridge.ReadPool(r.Name, r.Flags)
	if err != nil {
		return nil, conn.Invalid(err)
	}
	pool.NativeArguments = r.Arguments
	encoded, err := session.EncodePool(pool)
	if err != nil {
		return nil, err
	}
	existing, err := r.session.Pools(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(existing, func(other view.Pool) bool { return other.Name == pool.Name }); i >= 0 {
		return nil, r.addPoolAgain(ctx, existing[i].PoolSpec, encoded)
	}
	if err := r.session.AddPool(ctx, encoded); err != nil {
		return nil, err
	}
	if r.session.IsTemporary() {
		r.bridge.noteAddedPool(pool.Name)
	}
	return nil, nil
}

// addPoolAgain accepts a pool that is as it was, so that a script that adds its pool can be run again.
func (r *request) addPoolAgain(ctx context.Context, old view.PoolSpec, pool *pb.PoolSpec) error {
	if r.Replace {
		return r.session.SetPool(ctx, pool)
	}
	encoded, err := session.EncodePool(old)
	if err != nil {
		return err
	}
	pool.Paused = old.Paused
	if !proto.Equal(encoded, pool) {
		return conn.Invalidf("the workspace has a pool %q with other settings: "+
			"pass replace=True to change it, or choose another name", pool.Name)
	}
	return nil
}

// pools lists those that the server can use.
func (r *request) pools(ctx context.Context) (any, error) {
	if !r.session.CanHavePools() {
		return nil, nil
	}
	return r.session.Pools(ctx)
}
