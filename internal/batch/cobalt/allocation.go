// Package cobalt uses the nodes of a Cobalt job that muster is started in.
package cobalt

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
)

const (
	nodeFile = "COBALT_NODEFILE"
	// nodeName tells an agent which line of the node file it was started for.
	nodeName = "COBALT_MUSTER_NODE"
)

// System implements batch.Allocator.
type System struct{}

func (System) Name() string { return "cobalt" }

func (System) Scope(name string) batch.Scope {
	switch {
	case name == nodeName:
		return batch.OfStep
	case strings.HasPrefix(name, "COBALT_"):
		return batch.OfAllocation
	}
	return batch.Unrelated
}

type allocation struct{}

func (System) Current() batch.Allocation {
	if os.Getenv(nodeFile) != "" {
		return allocation{}
	}
	return nil
}

func (allocation) System() string { return System{}.Name() }
func (allocation) ID() string     { return cmp.Or(os.Getenv("COBALT_JOBID"), os.Getenv(nodeFile)) }

func (allocation) Nodes() (int, error) {
	hosts, err := batch.ReadHosts(nodeFile)
	return len(hosts), err
}

// Spread hands on the job's variables, which ssh does not.
func (allocation) Spread(_ context.Context, words []string) (launchers []batch.Launcher, _ error) {
	hosts, err := batch.ReadHosts(nodeFile)
	job := batch.Without(os.Environ(), func(name string) bool { return System{}.Scope(name) != batch.OfAllocation })
	for _, host := range hosts {
		launchers = append(launchers, batch.OnHost(host, slices.Concat([]string{"env", nodeName + "=" + host}, job, words)))
	}
	return launchers, err
}

// Here grants nothing: Cobalt gives whole nodes.
func (allocation) Here(context.Context) (batch.Part, bool) {
	part := batch.Part{Name: os.Getenv(nodeName)}
	if seconds, err := strconv.ParseFloat(os.Getenv("COBALT_ENDTIME"), 64); err == nil && seconds > 0 {
		part.Ends = time.Unix(int64(seconds), 0)
	}
	return part, part.Name != ""
}
