package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// RecordedPools returns the pools that had pilots, and one for each shape of allocation that muster was started in.
func RecordedPools(r *record.Record) (pools []*pb.PoolSpec) {
	for _, pool := range r.Pools {
		if len(r.Pilots) == 0 || slices.ContainsFunc(r.Pilots, func(p record.Pilot) bool { return p.Pool == pool.Name }) {
			pools = append(pools, proto.CloneOf(pool))
		}
	}
	shapes, seen := map[string]*pb.PoolSpec{}, map[int]bool{}
	for _, n := range r.Nodes {
		pilot, has := r.Pilot(n.Pilot)
		if !has || pilot.Pool != "" || seen[pilot.ID] {
			continue
		}
		seen[pilot.ID] = true
		// Its memory is left to the batch system, as a node may have offered all that its host has.
		resources := &pb.Resources{MilliCpus: n.Offer.MilliCPUs, MilliGpus: n.Offer.MilliGPUs, Named: n.Offer.Named}
		key := fmt.Sprint(pilot.System, pilot.Nodes, resources.MilliCpus, resources.MilliGpus)
		if shapes[key] == nil {
			shapes[key] = &pb.PoolSpec{
				Name: fmt.Sprint("pilot-", pilot.ID), System: pilot.System, Nodes: uint32(max(1, pilot.Nodes)), MaxPilots: 1,
				Resources: resources, Attributes: n.Attributes,
			}
			pools = append(pools, shapes[key])
		}
		limit := n.Limit
		// A batch system wants a limit, even if the allocation had none.
		if limit == 0 && systems.Allocates(pilot.System) {
			limit = 2*(n.Left-n.Joined) + 10*time.Minute
		}
		shapes[key].TimeLimit = max(shapes[key].TimeLimit, int64((limit + time.Minute - 1).Truncate(time.Minute)))
	}
	return pools
}

// PoolName keeps a replay's pools apart from the workspace's own.
func PoolName(recorded string) string { return "replay-" + recorded }

// MovePools renames pools for a replay, applies --map, and checks that this host can submit their pilots.
func MovePools(pools []*pb.PoolSpec, rules *remap.Rules) error {
	for _, pool := range pools {
		pool.Name, pool.Paused, pool.MinPilots, pool.Hosts = PoolName(pool.Name), false, 0, nil
		pool.Idle = cmp.Or(pool.Idle, int64(5*time.Minute))
		pool.Setup, pool.Check = []byte(rules.Shell(string(pool.Setup))), []byte(rules.Shell(string(pool.Check)))
		for i, argument := range text.Strings(pool.NativeArguments) {
			pool.NativeArguments[i] = []byte(rules.Text(argument))
		}
		system, _, err := systems.CheckPool(pool)
		if err == nil && systems.CheckInstalled(system) != nil {
			err = fmt.Errorf("this host has no %s: leave out --submit-pilots, or edit the record", pool.System)
		}
		if err != nil {
			return fmt.Errorf("pool %s: %w", pool.Name, err)
		}
	}
	return nil
}
