package batch

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Asked returns what a pool asks for, with Unknown for the CPUs and memory that it leaves open.
func Asked(pool *pb.PoolSpec) *pb.Resources {
	asked := pool.Resources
	expected := &pb.Resources{MilliCpus: Unknown, MilliGpus: asked.GetMilliGpus(), MemoryMib: Unknown, Named: asked.GetNamed()}
	if asked.GetMilliCpus() > 0 {
		expected.MilliCpus = asked.MilliCpus
	}
	if asked.GetMemoryMib() > 0 {
		expected.MemoryMib = asked.MemoryMib
	}
	return expected
}

// WholeMachine is Asked for nodes that offer all they have, GPUs too, unless the pool says otherwise.
func WholeMachine(pool *pb.PoolSpec) *pb.Resources {
	expected := Asked(pool)
	if expected.MilliGpus == 0 {
		expected.MilliGpus = Unknown
	}
	return expected
}

// Modest returns the pool's resources for a system that has no usable defaults: one CPU, and a GiB for each.
func Modest(pool *pb.PoolSpec) *pb.Resources {
	modest := Asked(pool)
	if modest.MilliCpus == Unknown {
		modest.MilliCpus = units.Milli
	}
	if modest.MemoryMib == Unknown {
		modest.MemoryMib = 1024 * int64(units.Whole(modest.MilliCpus))
	}
	return modest
}

// A Rule is one that the pools of several systems have.
type Rule int

const (
	NeedsTime Rule = 1 << iota
	WholeCPUs
	OneNode
)

// Check returns the first rule that a pool breaks. title is the system's name in a sentence.
func (r Rule) Check(title string, pool *pb.PoolSpec) error {
	switch {
	case r&NeedsTime != 0 && pool.TimeLimit == 0:
		return fmt.Errorf("a pool on %s needs --time, the time limit of each pilot", title)
	case r&WholeCPUs != 0 && pool.Resources.GetMilliCpus()%units.Milli != 0:
		return fmt.Errorf("a pool on %s needs a whole number of --cpus", title)
	case r&OneNode != 0 && pool.Nodes != 1:
		return fmt.Errorf("a pilot on %s has one node: use --max-pilots for several, which a gang can span", title)
	}
	return nil
}

// Seconds is the pool's time limit, rounded up.
func Seconds(pool *pb.PoolSpec) int64 {
	return (pool.TimeLimit + int64(time.Second) - 1) / int64(time.Second)
}

// Minutes is the pool's time limit, rounded up.
func Minutes(pool *pb.PoolSpec) int64 { return (Seconds(pool) + 59) / 60 }

// Clock is the pool's time limit as HH:MM:SS.
func Clock(pool *pb.PoolSpec) string {
	seconds := Seconds(pool)
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// Requests fills in a format for each of the CPUs, GPUs and MiB that the pool asks for.
func Requests(pool *pb.PoolSpec, cpus, gpus, memory string) (requests []string) {
	asked := pool.Resources
	amounts := []int64{asked.GetMilliCpus() / units.Milli, asked.GetMilliGpus() / units.Milli, asked.GetMemoryMib()}
	for i, format := range []string{cpus, gpus, memory} {
		if amounts[i] > 0 {
			requests = append(requests, fmt.Sprintf(format, amounts[i]))
		}
	}
	return requests
}
