// Package gauge keeps the latest readings of a host.
package gauge

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A host is read every Interval, and Kept readings make ten minutes.
const (
	Interval = 5 * time.Second
	Kept     = 120
)

// A reading is a pb.Gauges in a third of the space.
type reading struct {
	time                                               int64
	cpuBusy, load, gpuBusy                             float32
	cpus, memory, memoryUsed, gpuMemory, gpuMemoryUsed uint32
}

// Log is the newest readings. Its zero value is empty.
type Log struct{ readings []reading }

// Add takes a reading, at a time.
func (l *Log) Add(g *pb.Gauges, when int64) {
	if len(l.readings) == Kept {
		l.readings = slices.Delete(l.readings, 0, 1)
	}
	l.readings = append(l.readings, reading{
		when, g.CpuBusy, g.Load, g.GpuBusy, g.Cpus, g.MemoryMib, g.MemoryUsedMib, g.GpuMemoryMib, g.GpuMemoryUsedMib,
	})
}

// Last returns up to n readings, oldest first.
func (l *Log) Last(n uint32) (list []*pb.Gauges) {
	for _, r := range l.readings[max(0, len(l.readings)-int(n)):] {
		list = append(list, &pb.Gauges{
			Time: r.time, CpuBusy: r.cpuBusy, Load: r.load, GpuBusy: r.gpuBusy, Cpus: r.cpus,
			MemoryMib: r.memory, MemoryUsedMib: r.memoryUsed, GpuMemoryMib: r.gpuMemory, GpuMemoryUsedMib: r.gpuMemoryUsed,
		})
	}
	return list
}
