package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// addPoolFile is `pool add -f`.
func (a *app) addPoolFile(ctx context.Context, c *conn.Client, settings *poolSettings, arguments []string) error {
	names, nativeArguments := settings.split(arguments)
	if err := checkNativeArguments(nativeArguments); err != nil {
		return err
	}
	file, err := readPoolFile(settings.file, a.stdin)
	if err != nil {
		return usage(err)
	}
	pools, err := file.pools(names, settings, nativeArguments)
	if err != nil {
		return usage(err)
	}
	if !settings.dryRun {
		return a.putPools(ctx, c, pools)
	}
	for _, pool := range pools {
		if _, err := fmt.Fprintf(a.stdout, "# pool %s\n", pool.Name); err != nil {
			return err
		}
		if err := a.previewPool(c.Dir, pool); err != nil {
			return err
		}
	}
	return nil
}

// putPools adds the new pools before it changes the others, since the server refuses only new ones.
func (a *app) putPools(ctx context.Context, c *conn.Client, pools []*pb.PoolSpec) error {
	existing := map[string]view.Pool{}
	if c.Dir.Exists() {
		listed, err := c.Pools(ctx)
		if err != nil {
			return err
		}
		for _, pool := range listed {
			existing[pool.Name] = pool
		}
	}
	exists := func(pool *pb.PoolSpec) bool { return existing[pool.Name].Name != "" }
	if err := addAllOrNone(ctx, c, slices.DeleteFunc(slices.Clone(pools), exists)); err != nil {
		return err
	}
	for _, pool := range pools {
		if !exists(pool) {
			a.say("pool %s: added", pool.Name)
			a.sayIfFewCPUs(pool)
		} else if err := a.updatePool(ctx, c, existing[pool.Name], pool); err != nil {
			return err
		}
	}
	return nil
}

// addAllOrNone starts with the pools whose batch system is missing here. Only the server's PATH counts, but that is
// mostly the same, and so a refusal comes before any pool has had the time to submit a pilot.
func addAllOrNone(ctx context.Context, c *conn.Client, pools []*pb.PoolSpec) error {
	var doubtful, others []*pb.PoolSpec
	for _, pool := range pools {
		if system, _ := systems.Named(pool.System); systems.CheckInstalled(system) != nil {
			doubtful = append(doubtful, pool)
		} else {
			others = append(others, pool)
		}
	}
	pools = slices.Concat(doubtful, others)
	for i, pool := range pools {
		err := c.AddPool(ctx, pool)
		if err == nil {
			continue
		}
		err = fmt.Errorf("pool %q: %w", pool.Name, err)
		for _, added := range pools[:i] {
			if errUndo := c.RemovePool(ctx, added.Name); errUndo != nil {
				err = errors.Join(err, fmt.Errorf("pool %q has been added: %w", added.Name, errUndo))
			}
		}
		return err
	}
	return nil
}

// updatePool leaves a pool alone if nothing differs, so that its pause after a failure goes on.
func (a *app) updatePool(ctx context.Context, c *conn.Client, old view.Pool, pool *pb.PoolSpec) error {
	pool.Paused = old.Paused
	changed := changedPoolKeys(old.PoolSpec, view.PoolOf(&pb.Pool{Spec: pool}).PoolSpec)
	if len(changed) == 0 {
		a.say("pool %s: unchanged", pool.Name)
		return nil
	}
	if err := c.SetPool(ctx, pool); err != nil {
		return fmt.Errorf("pool %q: %w", pool.Name, err)
	}
	a.say("pool %s: changed %s", pool.Name, strings.Join(changed, ", "))
	a.sayIfQueued(old)
	return nil
}

func changedPoolKeys(old, next view.PoolSpec) []string {
	isSame := map[string]bool{
		"on":             old.System == next.System,
		"nodes":          old.Nodes == next.Nodes,
		"cpus":           old.CPUs == next.CPUs,
		"gpus":           old.GPUs == next.GPUs,
		"mem":            old.MemoryMiB == next.MemoryMiB,
		"resource":       maps.Equal(old.Named, next.Named),
		"attr":           maps.Equal(old.Attributes, next.Attributes),
		"time":           old.TimeSeconds == next.TimeSeconds,
		"min-pilots":     old.MinPilots == next.MinPilots,
		"max-pilots":     old.MaxPilots == next.MaxPilots,
		"idle":           old.IdleSeconds == next.IdleSeconds,
		"setup":          old.Setup == next.Setup,
		"check":          old.Check == next.Check,
		poolArgumentsKey: slices.Equal(old.NativeArguments, next.NativeArguments),
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(isSame)), func(key string) bool { return isSame[key] })
}
