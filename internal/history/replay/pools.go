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
		hadPilots := slices.ContainsFunc(r.Pilots, func(p record.Pilot) bool { return p.Pool == pool.Name })
		if hadPilots || len(r.Pilots) == 0 {
			pools = append(pools, proto.CloneOf(pool))
		}
	}
	return append(pools, allocationPools(r)...)
}

// allocationPools takes the shape of each allocation from its first node.
func allocationPools(r *record.Record) (pools []*pb.PoolSpec) {
	byShape := map[string]*pb.PoolSpec{}
	seen := map[int]bool{}
	for _, n := range r.Nodes {
		pilot, hasPilot := r.Pilot(n.Pilot)
		inAllocation := hasPilot && pilot.Pool == ""
		if !inAllocation || seen[pilot.ID] {
			continue
		}
		seen[pilot.ID] = true
		shape := fmt.Sprint(pilot.System, pilot.Nodes, n.Offer.MilliCPUs, n.Offer.MilliGPUs)
		pool := byShape[shape]
		if pool == nil {
			pool = &pb.PoolSpec{
				Name:      fmt.Sprint("pilot-", pilot.ID),
				System:    pilot.System,
				Nodes:     uint32(max(1, pilot.Nodes)),
				MaxPilots: 1,
				// Its memory is left to the batch system, as a node may have offered all that its host has.
				Resources:  &pb.Resources{MilliCpus: n.Offer.MilliCPUs, MilliGpus: n.Offer.MilliGPUs, Named: n.Offer.Named},
				Attributes: n.Attributes,
			}
			byShape[shape] = pool
			pools = append(pools, pool)
		}
		pool.TimeLimit = max(pool.TimeLimit, int64(timeLimitFor(n, pilot.System)))
	}
	return pools
}

// timeLimitFor is the limit of a pilot that stands in for a node's, rounded up to a minute.
func timeLimitFor(n record.Node, system string) time.Duration {
	limit := n.Limit
	// A batch system wants a limit, even if the allocation had none.
	if limit == 0 && systems.Allocates(system) {
		limit = 2*(n.Left-n.Joined) + 10*time.Minute
	}
	return (limit + time.Minute - 1).Truncate(time.Minute)
}

// PoolName keeps a replay's pools apart from the workspace's own.
func PoolName(recorded string) string { return "replay-" + recorded }

// MovePools renames pools for a replay, applies --map, and checks that this host can submit their pilots.
func MovePools(pools []*pb.PoolSpec, rules *remap.Rules) error {
	for _, pool := range pools {
		pool.Name = PoolName(pool.Name)
		pool.Paused = false
		pool.MinPilots = 0
		pool.Hosts = nil
		pool.Idle = cmp.Or(pool.Idle, int64(5*time.Minute))
		pool.Setup = []byte(rules.Shell(string(pool.Setup)))
		pool.Check = []byte(rules.Shell(string(pool.Check)))
		for i, argument := range text.Strings(pool.NativeArguments) {
			pool.NativeArguments[i] = []byte(rules.Text(argument))
		}
		system, _, err := systems.CheckPool(pool)
		if err != nil {
			return fmt.Errorf("pool %s: %w", pool.Name, err)
		}
		if systems.CheckInstalled(system) != nil {
			return fmt.Errorf("pool %s: this host has no %s: leave out --submit-pilots, or edit the record",
				pool.Name, pool.System)
		}
	}
	return nil
}
