package batch

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Requested returns what a pool asks for, with Unknown for the CPUs and memory that it leaves open.
func Requested(pool *pb.PoolSpec) *pb.Resources {
	requested := pool.Resources
	expected := &pb.Resources{
		MilliCpus: Unknown,
		MilliGpus: requested.GetMilliGpus(),
		MemoryMib: Unknown,
		Named:     requested.GetNamed(),
	}
	if requested.GetMilliCpus() > 0 {
		expected.MilliCpus = requested.MilliCpus
	}
	if requested.GetMemoryMib() > 0 {
		expected.MemoryMib = requested.MemoryMib
	}
	return expected
}

// WholeMachine is Requested for nodes that offer all they have, GPUs too, unless the pool says otherwise.
func WholeMachine(pool *pb.PoolSpec) *pb.Resources {
	expected := Requested(pool)
	if expected.MilliGpus == 0 {
		expected.MilliGpus = Unknown
	}
	return expected
}

// RequestedOrDefault is Requested for a system that has no usable defaults. It fills in one CPU, and a GiB for each.
func RequestedOrDefault(pool *pb.PoolSpec) *pb.Resources {
	resources := Requested(pool)
	if resources.MilliCpus == Unknown {
		resources.MilliCpus = units.Milli
	}
	if resources.MemoryMib == Unknown {
		resources.MemoryMib = 1024 * int64(units.Whole(resources.MilliCpus))
	}
	return resources
}

// A Rule is a demand that several systems make of their pools. Rules combine with |.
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
	requested := pool.Resources
	amounts := []int64{
		requested.GetMilliCpus() / units.Milli,
		requested.GetMilliGpus() / units.Milli,
		requested.GetMemoryMib(),
	}
	for i, format := range []string{cpus, gpus, memory} {
		if amounts[i] > 0 {
			requests = append(requests, fmt.Sprintf(format, amounts[i]))
		}
	}
	return requests
}
