package spec

import (
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// MaxWorkers bounds a cluster.
const MaxWorkers = 100_000

// The roles of a cluster.
const (
	HeadRole   = "head"
	DriverRole = "driver"
	WorkerRole = "worker"
)

func checkCluster(job *pb.JobSpec) error {
	if job.Cluster == nil {
		return nil
	}
	groups := job.Groups
	isWellFormed := len(groups) == 2 && isHeadGroup(groups[0]) && isWorkerGroup(groups[1])
	if !isWellFormed {
		return errors.New("a cluster's job must be a head and an array of workers")
	}
	if groupSize(groups[1]) > MaxWorkers {
		return fmt.Errorf("a cluster may have at most %s workers", text.Number(MaxWorkers))
	}
	if err := CheckName("a cluster", job.Name); err != nil {
		return err
	}
	cluster := job.Cluster
	return errors.Join(CheckResources(cluster.Worker), CheckResources(cluster.Head), checkArguments(cluster.Driver))
}

func isHeadGroup(group *pb.Group) bool { return IsSingleTask(group) && group.Template.Gang != nil }

// isWorkerGroup is true of gangs that are numbered from 0, with no gaps.
func isWorkerGroup(group *pb.Group) bool {
	if group.Template.Gang == nil || len(group.Array) != 1 {
		return false
	}
	return group.Array[0].First == 0 && group.Array[0].Step == 1
}

// Member names one of a gang, given as in pb.Result. In a cluster only the driver needs a name beside its task's.
func (l *Layout) Member(slot, member uint32) string {
	// The driver follows the head in its gang, and pb.Result counts members from 1.
	const driver = 2
	whole := l.Gang(slot)
	switch {
	case whole == nil:
		return ""
	case !l.cluster:
		return gang.Name(whole, int(member)-1)
	case member >= driver:
		return DriverRole
	}
	return ""
}
