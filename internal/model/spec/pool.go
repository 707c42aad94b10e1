package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	maxPilots     = 10_000
	maxPilotNodes = 100_000
)

// CheckPool returns the first fault in a pool that does not depend on its batch system.
func CheckPool(pool *pb.PoolSpec) error {
	if err := checkPoolName(pool.GetName()); err != nil {
		return err
	}
	switch {
	case pool.Nodes < 1 || pool.Nodes > maxPilotNodes:
		return fmt.Errorf("--nodes must be 1 to %s", text.Number(maxPilotNodes))
	case pool.MaxPilots < 1 || pool.MaxPilots > maxPilots:
		return fmt.Errorf("--max-pilots must be 1 to %s", text.Number(maxPilots))
	case pool.MinPilots > pool.MaxPilots:
		return fmt.Errorf("--min-pilots %d is above --max-pilots %d", pool.MinPilots, pool.MaxPilots)
	case pool.TimeLimit < 0 || pool.Idle < 0:
		return errors.New("a time cannot be negative")
	}
	if err := CheckOffer(pool.Resources, pool.Attributes); err != nil {
		return err
	}
	return checkArguments(pool.NativeArguments, [][]byte{pool.Setup, pool.Check})
}

// CheckOffer accepts what a user says that a node has.
func CheckOffer(resources *pb.Resources, attributes map[string]string) error {
	if resources.GetMilliGpus()%units.Milli != 0 {
		return errors.New("a node has whole GPUs")
	}
	for name, value := range attributes {
		if err := CheckName("an attribute", name); err != nil {
			return err
		}
		if value != text.Valid(value) {
			return fmt.Errorf("the value of attribute %s is not UTF-8 text", name)
		}
	}
	return CheckResources(resources)
}

// TrialPrefix starts the name of a pool's copy that `doctor` tries out. That takes only the tasks that name it.
const TrialPrefix = "doctor:"

func checkPoolName(name string) error {
	return CheckName("a pool", strings.TrimPrefix(name, TrialPrefix))
}
