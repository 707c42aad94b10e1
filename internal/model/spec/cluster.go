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
	if len(groups) != 2 || !IsLone(groups[0]) || groups[0].Template.Gang == nil || groups[1].Template.Gang == nil ||
		len(groups[1].Array) != 1 || groups[1].Array[0].First != 0 || groups[1].Array[0].Step != 1 {
		return errors.New("a cluster's job must be a head and an array of workers")
	}
	if groupSize(groups[1]) > MaxWorkers {
		return fmt.Errorf("a cluster may have at most %s workers", text.Number(MaxWorkers))
	}
	if err := CheckName("a cluster", job.Name); err != nil {
		return err
	}
	return errors.Join(CheckResources(job.Cluster.Worker), CheckResources(job.Cluster.Head), checkArguments(job.Cluster.Driver))
}

// Member names one of a gang, given as in pb.Result. In a cluster only the driver needs a name beside its task's.
func (l *Layout) Member(slot, member uint32) string {
	switch whole := l.Gang(slot); {
	case whole == nil || l.cluster && member < 2:
		return ""
	case l.cluster:
		return DriverRole
	default:
		return gang.Name(whole, int(member)-1)
	}
}
