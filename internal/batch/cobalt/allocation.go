package cobalt

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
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

// ends is zero if it cannot be learned. A cluster starts the job's script through ssh, which drops COBALT_ENDTIME.
func ends(ctx context.Context) time.Time {
	if seconds, err := strconv.ParseFloat(os.Getenv("COBALT_ENDTIME"), 64); err == nil && seconds > 0 {
		return time.Unix(int64(seconds), 0)
	}
	id := os.Getenv("COBALT_JOBID")
	if !submittedID().MatchString(id) {
		return time.Time{}
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	asked := time.Now()
	rows, _ := table(ctx, "JobID:TimeRemaining", id)
	if len(rows) != 1 || len(rows[0]) != 2 {
		return time.Time{}
	}
	remaining, err := units.ParseTime(rows[0][1])
	if err != nil {
		return time.Time{}
	}
	return asked.Add(remaining)
}

// parts grant nothing: Cobalt gives whole nodes.
func parts(ctx context.Context) (list []batch.Part, _ error) {
	hosts, err := batch.ReadHosts(nodeFile)
	if err != nil {
		return nil, err
	}
	end := ends(ctx)
	for _, host := range hosts {
		list = append(list, batch.Part{Name: host, Ends: end})
	}
	return list, nil
}

// Spread hands on the job's variables, which ssh does not.
func (allocation) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	list, err := parts(ctx)
	jobEnv := batch.Without(os.Environ(), func(name string) bool { return System{}.Scope(name) != batch.OfAllocation })
	for _, part := range list {
		command := slices.Concat([]string{"env"}, jobEnv, part.Wrap(words))
		launchers = append(launchers, batch.OnHost(part.Name, command))
	}
	return launchers, err
}

func (allocation) Here(ctx context.Context) (batch.Part, bool) {
	list, _ := parts(ctx)
	return batch.OwnPart(list)
}
