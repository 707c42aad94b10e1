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

const nodeFile = "COBALT_NODEFILE"

func (System) Scope(name string) batch.Scope {
	if strings.HasPrefix(name, "COBALT_") && name != "COBALT_CONFIG_FILES" {
		return batch.OfAllocation
	}
	return batch.Unrelated
}

type allocation struct{}

var _ batch.Marked = allocation{}

func (System) Current() batch.Allocation {
	if os.Getenv(nodeFile) != "" {
		return allocation{}
	}
	return nil
}

func (allocation) System() string { return System{}.Name() }
func (allocation) ID() string     { return cmp.Or(os.Getenv("COBALT_JOBID"), os.Getenv(nodeFile)) }
func (allocation) Mark() string   { return os.Getenv(nodeFile) }

func (allocation) Nodes() (int, error) {
	hosts, err := batch.ReadHosts(nodeFile)
	return len(hosts), err
}

// parts grant nothing: Cobalt gives whole nodes.
func parts() (list []batch.Part, _ error) {
	var ends time.Time
	if seconds, err := strconv.ParseFloat(os.Getenv("COBALT_ENDTIME"), 64); err == nil && seconds > 0 {
		ends = time.Unix(int64(seconds), 0)
	}
	hosts, err := batch.ReadHosts(nodeFile)
	for _, host := range hosts {
		list = append(list, batch.Part{Name: host, Ends: ends})
	}
	return list, err
}

// Spread hands on the job's variables, which ssh does not.
func (allocation) Spread(_ context.Context, words []string) (launchers []batch.Launcher, _ error) {
	list, err := parts()
	jobEnv := batch.Without(os.Environ(), func(name string) bool { return System{}.Scope(name) != batch.OfAllocation })
	for _, part := range list {
		command := slices.Concat([]string{"env"}, jobEnv, part.Wrap(words))
		launchers = append(launchers, batch.OnHost(part.Name, command))
	}
	return launchers, err
}

func (allocation) Here(context.Context) (batch.Part, bool) {
	list, _ := parts()
	return batch.OwnPart(list)
}
